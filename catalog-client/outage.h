/* Whether a catalog on the network answers. Once a call has timed out, a call fails at once if another waits
 * that is about the same thing or began within the last second. So few callers wait for a dead catalog, and a
 * table that hangs by itself shuts no other out. Any thread may call. */
#pragma once

#include "base/json.h"
#include "base/list.h"

#include <pthread.h>

enum contact {
    CONTACT_ANSWERED, /* even if with a refusal */
    CONTACT_FAILED,
    CONTACT_TIMED_OUT,
};

struct outage {
    pthread_mutex_t mutex;
    enum contact last;
    int64_t answered_us;
    struct list waiting; /* the oldest first */
    struct error cause;  /* of the last time-out */
};

struct outage_call {
    struct link link;
    uint64_t configured; /* a hash of what it is about */
    int64_t start_us;
};

#define OUTAGE_INIT ((struct outage){.mutex = PTHREAD_MUTEX_INITIALIZER})

/* The catalog's `timeout` property: the longest that one call waits. */
enum status outage_read_timeout(const struct json *properties, int64_t *timeout_ms,
                                struct error *err) MUST_CHECK;

/* Each success is followed by one outage_leave(), whose `failure` is read only for CONTACT_TIMED_OUT. */
enum status outage_enter(struct outage *outage, struct outage_call *call, uint64_t configured,
                         struct error *err) MUST_CHECK;
void outage_leave(struct outage *outage, struct outage_call *call, enum contact contact,
                  const struct error *failure);

/* For a call that has not entered, and has not timed out. */
void outage_note(struct outage *outage, enum contact contact);

bool outage_is_on(struct outage *outage);
