/* The servers that the process calls, by name: how soon each answers, and which calls wait for it.
 *
 * A call is overdue once it has taken clearly longer than that peer's calls do, and its thread then counts as
 * blocked (base/blocking.h). So a healthy peer is called no more widely than the pools' widths allow, and a
 * silent or slow one keeps no other work waiting. Any thread may call. */
#pragma once

#include "base/arena.h"
#include "base/blocking.h"
#include "base/list.h"

/* After so long without a byte, a peer or a table is called silent. */
#define PEER_SILENT_MS 5000

/* One call, on one thread. Its members are peer.c's. */
struct peer_call {
    struct peer *peer;
    struct link link; /* among the peer's overdue calls */
    uint64_t table;
    int64_t start_us;
    int64_t allowed_us;
    int64_t bytes;
    _Atomic int64_t moved_us;
    bool overdue;
};

/* The name is shown to users. `table` is a hash that tells which table the call is about, or 0. */
void peer_call_begin(struct peer_call *call, const char *name, uint64_t table);

/* For a call that takes longer than the peer's others: so much more time, unless the peer has stalled. */
void peer_call_allow(struct peer_call *call, int64_t extra_ms);

/* Bytes have been sent or received. A fast transfer is not overdue, however long it takes. */
void peer_call_moved(struct peer_call *call, size_t bytes);

/* Called before each wait for the peer, which may then last *wait_ms. Fails as blocking_check() does. */
enum status peer_call_watch(struct peer_call *call, int *wait_ms, struct error *err) MUST_CHECK;

/* `answered` is false where the peer failed, or said that it is unable. */
void peer_call_end(struct peer_call *call, bool answered);

/* Sleeps before a call is made again. Meanwhile that counts as an overdue call. */
enum status peer_back_off(const char *name, struct cancel *cancel, int64_t duration_ms,
                          int64_t failing_since_us, struct error *err) MUST_CHECK;

/* The circuit breaker: STATUS_UNAVAILABLE while a call about the table waits and the peer is silent about it.
 * One call a second is let through, since the connection of the one that waits may be dead for good. */
enum status peer_admit(const char *name, uint64_t table, struct error *err) MUST_CHECK;

/* For how long no byte has moved in the overdue calls about the table; -1 if there is none. */
int64_t peer_stalled_ms(const char *name, uint64_t table);

/* How long work that can wait should stay away, since many calls are overdue and none is answered; or 0. Now
 * and then it gives 0 all the same, and that work is the probe. */
int64_t peer_postponement_ms(const char *name);

bool peer_is_silent(const char *name);

struct peer_report {
    const char *name;
    size_t overdue_calls;
    bool silent;
};

struct peer_report *peers_list(struct arena *arena, size_t *count);
