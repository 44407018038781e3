#include "base/peer.h"

#include "base/clock.h"
#include "base/cutoff.h"
#include "base/log.h"
#include "base/map.h"
#include "base/reservation.h"
#include "base/units.h"

#include <stdlib.h>

enum {
    /* Bounds on the time after which a call is overdue. */
    MIN_ALLOWED_US = 2000,
    MAX_ALLOWED_US = 100 * 1000,
    FIRST_LATENCY_US = 5000,
    FAST_BYTES_PER_US = 10,

    SILENT_US = PEER_SILENT_MS * 1000,
    PROBE_INTERVAL_US = 1000 * 1000,
    MAX_QUIET_WITH_MEMORY_US = 1000 * 1000,

    CONGESTED_CALLS = 8,
    MIN_PASS_INTERVAL_US = 50 * 1000,
    MIN_POSTPONEMENT_MS = 10,
    MAX_POSTPONEMENT_MS = 2000,

    MAX_IDLE_PEERS = 256,
    SILENCE_REMEMBERED_MS = 15 * MINUTE_MS, /* of a peer that is no longer called */
};

struct peer {
    struct map_entry by_name;
    struct link idle; /* while it has no calls */
    char *name;
    size_t call_count;
    struct list overdue;
    int64_t latency_us, deviation_us; /* smoothed, as TCP does (RFC 6298) */
    int64_t called_us;
    int64_t answered_us;
    int64_t unanswered_since_us; /* when the first call after the last answer began, or 0 */
    size_t unanswered_calls;
    int64_t passed_us; /* when work last went on despite congestion */
    bool silent;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct map peers;
static struct list idle_peers; /* the longest idle first */

static struct peer *find(const char *name)
{
    return MAP_FIND(&peers, bytes_of_text(name), struct peer, by_name);
}

static struct peer *find_or_add(const char *name)
{
    struct peer *peer = find(name);

    if (peer)
        return peer;
    if (idle_peers.count >= MAX_IDLE_PEERS) {
        peer = CONTAINER_OF(list_take_first(&idle_peers), struct peer, idle);
        map_remove(&peers, &peer->by_name);
        free(peer->name);
        free(peer);
    }
    peer = memory_zeroed(sizeof *peer);
    peer->name = memory_strdup(name);
    peer->latency_us = FIRST_LATENCY_US;
    peer->deviation_us = FIRST_LATENCY_US / 2;
    map_add(&peers, &peer->by_name, bytes_of_text(peer->name));
    return peer;
}

static int64_t unanswered_us(const struct peer *peer, int64_t now_us)
{
    return peer->unanswered_since_us ? now_us - peer->unanswered_since_us : 0;
}

static int64_t allowed_us(const struct peer *peer, int64_t now_us)
{
    bool stalled = peer->overdue.count > 0 && unanswered_us(peer, now_us) > MAX_ALLOWED_US;
    int64_t usual_us = peer->latency_us + MAX(4 * peer->deviation_us, peer->latency_us);

    return stalled ? 0 : CLAMP(usual_us, MIN_ALLOWED_US, MAX_ALLOWED_US);
}

void peer_call_begin(struct peer_call *call, const char *name, uint64_t table)
{
    int64_t now_us = clock_steady_us();

    pthread_mutex_lock(&mutex);
    struct peer *peer = find_or_add(name);
    bool was_idle = peer->call_count == 0 && now_us - peer->called_us > SILENT_US;

    /* A failure from before a long pause says nothing about the peer now. */
    if (!peer->unanswered_since_us || (was_idle && !peer->silent))
        peer->unanswered_since_us = now_us;
    list_remove(&peer->idle);
    peer->call_count++;
    peer->unanswered_calls++;
    peer->called_us = now_us;
    *call = (struct peer_call){.peer = peer,
                               .table = table,
                               .start_us = now_us,
                               .allowed_us = allowed_us(peer, now_us),
                               .moved_us = now_us};
    pthread_mutex_unlock(&mutex);
    blocking_count(0, 1);
}

void peer_call_allow(struct peer_call *call, int64_t extra_ms)
{
    if (call->allowed_us > 0)
        call->allowed_us += extra_ms * 1000;
}

void peer_call_moved(struct peer_call *call, size_t bytes)
{
    int64_t now_us = clock_steady_us();

    call->bytes += (int64_t)bytes;
    call->moved_us = now_us;
    if (blocking_current())
        blocking_current()->moved_us = now_us;
}

/* The call's time so far, less what its bytes would take on a fast link. */
static int64_t latency_us(const struct peer_call *call, int64_t now_us)
{
    return now_us - call->start_us - call->bytes / FAST_BYTES_PER_US;
}

static void set_overdue(struct peer_call *call, bool overdue)
{
    if (call->overdue == overdue)
        return;
    pthread_mutex_lock(&mutex);
    call->overdue = overdue;
    if (overdue)
        list_append(&call->peer->overdue, &call->link);
    else
        list_remove(&call->link);
    pthread_mutex_unlock(&mutex);
    if (overdue)
        blocking_count(1, -1);
    else
        blocking_count(-1, 1);
}

/* Marks the peer as silent if it now is. `heard_us` is when this caller last received a byte. Returns since
 * when the caller counts as waiting: the call's start, or earlier if the peer had stopped answering before
 * that. */
static int64_t note_silence(const struct peer_call *call, int64_t heard_us, int64_t now_us)
{
    struct peer *peer = call->peer;

    pthread_mutex_lock(&mutex);
    bool falls_silent = !peer->silent && now_us - MAX(heard_us, peer->answered_us) >= SILENT_US;
    int64_t since_us = MIN(call->start_us, now_us - unanswered_us(peer, now_us));

    peer->silent |= falls_silent;
    pthread_mutex_unlock(&mutex);
    if (falls_silent)
        log_warning("%s has not answered for %s", peer->name, units_duration(PEER_SILENT_MS).text);
    return since_us;
}

static enum status check_overdue(const struct peer_call *call, int64_t now_us, struct error *err)
{
    int64_t since_us = note_silence(call, call->moved_us, now_us);
    int64_t quiet_since_us = call->bytes > 0 ? call->moved_us : since_us;
    /* Only calls to a storage name a table. A catalog may take seconds over a commit, so it gets longer. */
    int64_t max_quiet_us = call->table ? MAX_QUIET_WITH_MEMORY_US : SILENT_US;

    bool is_quiet = now_us - quiet_since_us >= max_quiet_us;

    /* What the caller has parsed so far would stay in memory until the call timed out. */
    if (is_quiet && blocking_current() && reservation_holds_up_others())
        blocking_interrupt(blocking_current());
    return blocking_check(since_us, err);
}

enum status peer_call_watch(struct peer_call *call, int *wait_ms, struct error *err)
{
    int64_t now_us = clock_steady_us();
    int64_t left_us = call->allowed_us - latency_us(call, now_us);

    set_overdue(call, left_us <= 0);
    if (call->overdue) {
        *wait_ms = CUTOFF_CHECK_MS;
        return check_overdue(call, now_us, err);
    }
    *wait_ms = (int)MIN((left_us + 999) / 1000, CUTOFF_CHECK_MS);
    return STATUS_OK;
}

static void note_answer(struct peer *peer, const struct peer_call *call, int64_t now_us)
{
    /* One late answer moves the estimate only a little. */
    int64_t sample_us = CLAMP(latency_us(call, now_us), 0, MAX(2 * call->allowed_us, MIN_ALLOWED_US));

    peer->deviation_us += (llabs(sample_us - peer->latency_us) - peer->deviation_us) / 4;
    peer->latency_us += (sample_us - peer->latency_us) / 8;
    peer->answered_us = now_us;
    peer->unanswered_since_us = 0;
    peer->unanswered_calls = 0;
    /* The peer does answer about this table, so its other overdue calls must not trip the breaker. */
    for (struct link *link = peer->overdue.first; link && call->table; link = link->next) {
        struct peer_call *other = CONTAINER_OF(link, struct peer_call, link);

        if (other->table == call->table)
            other->moved_us = now_us;
    }
    peer->silent = false;
}

void peer_call_end(struct peer_call *call, bool answered)
{
    struct peer *peer = call->peer;

    pthread_mutex_lock(&mutex);
    /* The name is copied, since a peer without calls may be freed. */
    char *recovered_name = answered && peer->silent ? memory_strdup(peer->name) : NULL;

    list_remove(&call->link);
    if (answered)
        note_answer(peer, call, clock_steady_us());
    if (--peer->call_count == 0)
        list_append(&idle_peers, &peer->idle);
    pthread_mutex_unlock(&mutex);
    if (call->overdue)
        blocking_count(-1, 0);
    else
        blocking_count(0, -1);
    if (recovered_name)
        log_info("%s answers again", recovered_name);
    free(recovered_name);
}

enum status peer_back_off(const char *name, struct cancel *cancel, int64_t duration_ms,
                          int64_t failing_since_us, struct error *err)
{
    struct peer_call call;

    peer_call_begin(&call, name, 0);
    set_overdue(&call, true);

    int64_t since_us = note_silence(&call, failing_since_us, call.start_us);
    enum status status = blocking_sleep(cancel, duration_ms, MIN(since_us, failing_since_us), err);

    peer_call_end(&call, false);
    return status;
}

/* Of the overdue calls about one table. */
struct stall {
    bool exists;
    int64_t longest_us, shortest_us; /* without a byte */
};

static struct stall stall_of(const char *name, uint64_t table)
{
    struct stall stall = {.shortest_us = INT64_MAX};
    int64_t now_us = clock_steady_us();

    pthread_mutex_lock(&mutex);
    const struct peer *peer = find(name);

    for (struct link *link = peer ? peer->overdue.first : NULL; link; link = link->next) {
        const struct peer_call *call = CONTAINER_OF(link, struct peer_call, link);
        int64_t still_us = MAX(now_us - call->moved_us, 0);

        if (call->table == table)
            stall = (struct stall){true, MAX(stall.longest_us, still_us), MIN(stall.shortest_us, still_us)};
    }
    pthread_mutex_unlock(&mutex);
    return stall;
}

enum status peer_admit(const char *name, uint64_t table, struct error *err)
{
    struct stall stall = stall_of(name, table);

    if (stall.longest_us < SILENT_US || stall.shortest_us >= PROBE_INTERVAL_US)
        return STATUS_OK;
    return error_set(err, STATUS_UNAVAILABLE, "%s has not answered for this table in over %s", name,
                     units_duration(PEER_SILENT_MS).text);
}

int64_t peer_stalled_ms(const char *name, uint64_t table)
{
    struct stall stall = stall_of(name, table);

    return stall.exists ? stall.longest_us / 1000 : -1;
}

/* Some work goes on regardless, since it may be only the other tables that get no answer. Needs the lock. */
static int64_t postpone(struct peer *peer, int64_t now_us)
{
    int64_t waited_us = unanswered_us(peer, now_us);

    if (now_us - peer->passed_us < CLAMP(waited_us / 4, MIN_PASS_INTERVAL_US, PROBE_INTERVAL_US))
        return CLAMP(waited_us / 1000, MIN_POSTPONEMENT_MS, MAX_POSTPONEMENT_MS);
    peer->passed_us = now_us;
    return 0;
}

int64_t peer_postponement_ms(const char *name)
{
    pthread_mutex_lock(&mutex);
    struct peer *peer = find(name);
    bool congested = peer && MIN(peer->overdue.count, peer->unanswered_calls) >= CONGESTED_CALLS;
    int64_t postponement_ms = congested ? postpone(peer, clock_steady_us()) : 0;
    pthread_mutex_unlock(&mutex);
    return postponement_ms;
}

bool peer_is_silent(const char *name)
{
    pthread_mutex_lock(&mutex);
    const struct peer *peer = find(name);
    bool silent = peer && peer->silent;
    pthread_mutex_unlock(&mutex);
    return silent;
}

struct peer_report *peers_list(struct arena *arena, size_t *count)
{
    struct peer_report *reports = NULL;

    *count = 0;
    pthread_mutex_lock(&mutex);
    for (struct map_entry *entry = peers.head; entry; entry = map_next(entry)) {
        const struct peer *peer = MAP_OWNER(entry, struct peer, by_name);
        bool is_in_use =
            peer->call_count > 0 || (clock_steady_us() - peer->called_us) / 1000 < SILENCE_REMEMBERED_MS;

        *ARENA_PUSH(arena, reports, *count) = (struct peer_report){
            arena_strdup(arena, peer->name), peer->overdue.count, peer->silent && is_in_use};
    }
    pthread_mutex_unlock(&mutex);
    return reports;
}
