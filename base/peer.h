/* The servers and buckets that the process calls, by name: how soon each answers, and which calls wait for
 * it. Any thread may call.
 *
 * A call is on time or overdue. It is overdue after about twice the peer's usual latency, at least 2 ms and
 * at most 100 ms, plus the time for its bytes at 10 MB/s. The thread of an overdue call counts as blocked
 * (base/blocking.h), so its pool starts another. Calls to a healthy peer are seldom overdue, so such a peer
 * gets about as many at a time as the pools are wide.
 *
 * - A peer is stalled when a call is overdue and none has been answered for 100 ms. New calls are then
 *   overdue from their start.
 * - It is congested when eight calls are overdue and unanswered. Refreshes then wait on a timer instead of a
 *   thread, and now and then one goes ahead as a probe.
 * - It is silent when no byte has come for PEER_SILENT_MS. That is logged and reported.
 *
 * An answer ends all three states. The circuit breaker is per table, since a bucket may be silent about some
 * of its keys only.
 *
 * A blocked task may hold parsed metadata while another task waits for memory. Its call then fails after one
 * second of silence from a storage, or five from a catalog.
 *
 * One mutex guards all peers. It is never held during a wait, while a line is logged, or while
 * base/blocking.h is called. */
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

/* Gives more time to a call that takes longer than the peer's others, unless the peer has stalled. */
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

/* How long work that can wait should be put off because the peer is congested. It is 0 for a healthy peer,
 * and now and then for a congested one, so that some work goes ahead as a probe. */
int64_t peer_postponement_ms(const char *name);

bool peer_is_silent(const char *name);

struct peer_report {
    const char *name;
    size_t overdue_calls;
    bool silent;
};

struct peer_report *peers_list(struct arena *arena, size_t *count);
