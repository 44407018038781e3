/* Whether a catalog answers, judged by how its last call ended. Any thread may call.
 *
 *   The last call   The catalog is   A new call
 *   was answered    up               goes ahead
 *   failed          down             goes ahead
 *   timed out       down             fails at once, if a call is under way that has the same key or began
 *                                    within the last second; otherwise it goes ahead as a probe
 *
 * So few callers wait for a dead catalog. A time-out counts as a mere failure if other calls were answered
 * meanwhile, so that one table that hangs shuts no other out.
 *
 * The mutex guards all members, and is not held during a call. */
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
    struct error last_timeout;
};

struct outage_call {
    struct link link;
    uint64_t key; /* a hash of its URL, or of the row that it changes */
    int64_t start_us;
};

#define OUTAGE_INIT ((struct outage){.mutex = PTHREAD_MUTEX_INITIALIZER})

/* The catalog's `timeout` property: the longest that one call waits. */
enum status outage_read_timeout(const struct json *properties, int64_t *timeout_ms,
                                struct error *err) MUST_CHECK;

/* Around each call. If outage_enter() fails, the call must not be made, and outage_leave() must not follow.
 * `failure` is read only for CONTACT_TIMED_OUT. */
enum status outage_enter(struct outage *outage, struct outage_call *call, uint64_t key,
                         struct error *err) MUST_CHECK;
void outage_leave(struct outage *outage, struct outage_call *call, enum contact contact,
                  const struct error *failure);

/* For a call that has not entered, and has not timed out. */
void outage_note(struct outage *outage, enum contact contact);

bool outage_is_on(struct outage *outage);
