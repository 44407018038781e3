/* A check is queued in its catalog's pool, runs there, and then ends; or, if it has stalled, rests and is
 * queued again. Its timer stands for the posts' patience until it has stalled, and for its rest afterwards.
 * One lock guards everything, and is not held while a wait's `done` runs. */
#include "ingest/metadata_checks.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/timers.h"
#include "ingest/stalls.h"

#include <stdlib.h>

#define MIN_REST_MS 250LL
#define MAX_REST_MS (30 * SECOND_MS)
#define ABANDON_AFTER_MS HOUR_MS /* without a post */

enum {
    PROMPT_FAILURE_MS = 100, /* waiting for one costs no more than waiting for an answer */
    STALL_PER_REST = 8,
};

struct lane {
    struct metadata_checks *checks;
    const char *catalog;
    struct pool *pool;
    struct catalog_stalls stalls;
    bool probing;
};

struct check {
    struct arena arena;
    struct lane *lane;
    struct table_name name;
    struct map_entry by_name;
    bool superseded; /* it has left the map, and ends with this run */
    enum {
        CHECK_RESTING,
        CHECK_QUEUED,
        CHECK_RUNNING
    } state;
    struct task task;
    struct timer timer;
    struct client_timeouts patience;
    struct stall stall;
    struct list wants;
    int64_t begun_ms; /* from when the patience counts */
    int64_t wanted_ms;
};

/* Asks only whether a table exists, which tells a silent catalog from a silent storage. */
struct probe {
    struct arena arena;
    struct lane *lane;
    struct table_name name;
    struct task task;
};

struct metadata_checks {
    struct metadata_cache *metadata_cache;
    struct registry *registry;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    pthread_t thread;
    bool stopping;
    int64_t wake_ms;
    struct arena arena;
    struct map *lanes;
    struct map by_name;
    struct timers timers;
    struct list finished; /* waits whose `done` is to be called */
};

static struct table_name copy_name(struct arena *arena, struct table_name name)
{
    return (struct table_name){arena_strdup(arena, name.namespace), arena_strdup(arena, name.table)};
}

static void unlock_and_finish(struct metadata_checks *checks)
{
    struct list finished = {0};

    while (checks->finished.first)
        list_append(&finished, checks->finished.first);
    pthread_mutex_unlock(&checks->mutex);
    for (struct link *link; (link = list_take_first(&finished));) {
        struct metadata_wait *wait = CONTAINER_OF(link, struct metadata_wait, link);

        wait->done(wait);
    }
}

static void release_want(struct metadata_checks *checks, struct metadata_want *want)
{
    list_remove(&want->link);
    if (--want->wait->pending == 0)
        list_append(&checks->finished, &want->wait->link);
}

static void arm(struct check *check, int64_t due_ms)
{
    struct metadata_checks *checks = check->lane->checks;

    timers_set(&checks->timers, &check->timer, due_ms);
    if (due_ms < checks->wake_ms) {
        checks->wake_ms = due_ms;
        pthread_cond_signal(&checks->changed);
    }
}

static void supersede(struct check *check)
{
    if (!check->superseded)
        map_remove(&check->lane->checks->by_name, &check->by_name);
    check->superseded = true;
    stall_end(&check->stall);
}

static void check_free(struct check *check)
{
    supersede(check);
    arm(check, NEVER);
    arena_release(&check->arena);
    free(check);
}

static void submit(struct check *check)
{
    check->state = CHECK_QUEUED;
    check->begun_ms = clock_now_ms();
    arm(check, check->stall.catalog ? NEVER : check->begun_ms + check->patience.ms / 2);
    pool_submit(check->lane->pool, &check->task, check->wants.first ? URGENT : BACKGROUND);
}

static enum status find_catalog(const struct lane *lane, struct arena *arena, struct catalog_report *catalog,
                                struct error *err)
{
    pthread_mutex_lock(&lane->checks->mutex);
    bool stopping = lane->checks->stopping;
    pthread_mutex_unlock(&lane->checks->mutex);
    if (stopping)
        return error_set(err, STATUS_CANCELLED, "Sinter is stopping");
    return catalogs_get(lane->checks->registry, arena, lane->catalog, catalog, err);
}

static bool is_answer(enum status status)
{
    return status != STATUS_UNAVAILABLE && status != STATUS_OVERLOADED && status != STATUS_CANCELLED;
}

static void run_probe(struct task *task)
{
    struct probe *probe = CONTAINER_OF(task, struct probe, task);
    struct lane *lane = probe->lane;
    int64_t begun_ms = clock_now_ms();
    struct catalog_report catalog;
    struct error err;
    enum status status = find_catalog(lane, &probe->arena, &catalog, &err);

    if (status == STATUS_OK)
        status = catalog_check(catalog.view->client, probe->name, &err);
    pthread_mutex_lock(&lane->checks->mutex);
    lane->probing = false;
    if (is_answer(status))
        stalls_note_answer(&lane->stalls, begun_ms);
    pthread_mutex_unlock(&lane->checks->mutex);
    arena_release(&probe->arena);
    free(probe);
}

static void probe_unless_answered(const struct check *check)
{
    struct lane *lane = check->lane;

    if (lane->probing || lane->checks->stopping || lane->stalls.answered_call_ms > check->begun_ms)
        return;
    struct probe *probe = memory_zeroed(sizeof *probe);

    probe->lane = lane;
    probe->name = copy_name(&probe->arena, check->name);
    probe->task.run = run_probe;
    lane->probing = true;
    pool_submit(lane->pool, &probe->task, URGENT);
}

static void stall(struct check *check)
{
    bool is_news = !check->stall.catalog && !check->lane->stalls.silent;

    if (!check->superseded)
        stall_begin(&check->stall, &check->lane->stalls, &check->patience, check->begun_ms);
    probe_unless_answered(check);
    for (struct link *link = check->wants.first, *next; link; link = next) {
        struct metadata_want *want = CONTAINER_OF(link, struct metadata_want, link);

        next = link->next;
        if (want->wait->need == NEED_AN_ANSWER)
            continue;
        is_news |= !want->wait->gave_up;
        want->wait->gave_up = true;
        release_want(check->lane->checks, want);
    }
    if (is_news)
        log_warning(
            "catalog %s is slow to give %s; posts go on with the last known metadata, where there is any",
            check->lane->catalog, table_name_text(&check->arena, check->name));
}

/* Time in the queue of a catalog that goes on answering does not count. */
static void discount_queueing(struct check *check)
{
    if (check->state == CHECK_QUEUED)
        check->begun_ms = MAX(check->begun_ms, check->lane->stalls.answer_ms);
}

static void on_timer(struct check *check, int64_t now_ms)
{
    if (check->state == CHECK_RESTING) {
        submit(check);
        return;
    }
    discount_queueing(check);
    if (now_ms >= check->begun_ms + check->patience.ms) {
        stall(check);
    } else if (now_ms >= check->begun_ms + check->patience.ms / 2) {
        probe_unless_answered(check);
        arm(check, check->begun_ms + check->patience.ms);
    } else {
        arm(check, check->begun_ms + check->patience.ms / 2);
    }
}

static void *keep_time(void *argument)
{
    struct metadata_checks *checks = argument;

    pthread_mutex_lock(&checks->mutex);
    while (!checks->stopping) {
        int64_t now_ms = clock_now_ms();
        struct timer *timer = timers_take_due(&checks->timers, now_ms);

        if (timer) {
            on_timer(CONTAINER_OF(timer, struct check, timer), now_ms);
            unlock_and_finish(checks);
            pthread_mutex_lock(&checks->mutex);
        } else {
            checks->wake_ms = timers_next_ms(&checks->timers);
            clock_wait(&checks->changed, &checks->mutex, checks->wake_ms);
        }
    }
    pthread_mutex_unlock(&checks->mutex);
    return NULL;
}

struct outcome {
    enum status status;
    struct error err;
    const struct cached_metadata *metadata;
    bool still_fresh; /* no commit that Sinter knows of has overtaken the answer */
    bool catalog_is_down;
    int64_t begun_ms;
};

/* A check that began before the post may have missed the table's creation, or a change that the post relies
 * on.
 */
static bool satisfies(const struct outcome *outcome, const struct metadata_want *want)
{
    if (!want->joined_late || !is_answer(outcome->status))
        return true;
    return want->wait->need == NEED_RECENT && outcome->still_fresh;
}

static void deliver(struct check *check, const struct outcome *outcome)
{
    for (struct link *link = check->wants.first, *next; link; link = next) {
        struct metadata_want *want = CONTAINER_OF(link, struct metadata_want, link);
        struct arena *arena = want->wait->arena;

        next = link->next;
        if (!satisfies(outcome, want)) {
            want->joined_late = false;
            continue;
        }
        want->ended = true;
        want->status = outcome->status;
        want->confirmed = outcome->status == STATUS_OK && !want->joined_late;
        if (outcome->status != STATUS_OK)
            want->failure = memcpy(ARENA_NEW(arena, struct error), &outcome->err, sizeof outcome->err);
        if (outcome->metadata)
            want->metadata = cached_metadata_retain(outcome->metadata, arena);
        else if (outcome->status == STATUS_NOT_FOUND)
            want->metadata = NULL;
        release_want(check->lane->checks, want);
    }
}

/* One check is enough to find out that a silent catalog is back. */
static bool is_worth_repeating(const struct check *check, int64_t now_ms)
{
    const struct catalog_stalls *stalls = check->stall.catalog;

    return stalls && !(stalls->silent && stalls->count > 1) && now_ms < check->wanted_ms + ABANDON_AFTER_MS &&
           !check->lane->checks->stopping;
}

static void conclude(struct check *check, const struct outcome *outcome)
{
    int64_t now_ms = clock_now_ms();
    bool prompt = now_ms - outcome->begun_ms < PROMPT_FAILURE_MS;

    deliver(check, outcome);
    if (is_answer(outcome->status) || (prompt && !outcome->catalog_is_down))
        stalls_note_answer(&check->lane->stalls, outcome->begun_ms);
    if (is_answer(outcome->status))
        stall_end(&check->stall);
    else if (!prompt)
        stall(check);

    if (check->wants.first) {
        submit(check);
    } else if (is_worth_repeating(check, now_ms)) {
        int64_t rest_ms = (now_ms - check->stall.since_ms) / STALL_PER_REST;

        check->state = CHECK_RESTING;
        arm(check, now_ms + MIN(MAX(rest_ms, MIN_REST_MS), MAX_REST_MS));
    } else {
        check_free(check);
    }
}

static void ask(const struct check *check, struct arena *arena, struct outcome *outcome)
{
    struct metadata_cache *metadata_cache = check->lane->checks->metadata_cache;
    struct catalog_report catalog;

    outcome->status = find_catalog(check->lane, arena, &catalog, &outcome->err);
    if (outcome->status != STATUS_OK)
        return;
    outcome->status = metadata_cache_check(metadata_cache, arena, catalog.view, check->name,
                                           &outcome->metadata, &outcome->err);
    outcome->catalog_is_down = outcome->status != STATUS_OK && catalog_is_down(catalog.view->client);
    if (outcome->metadata)
        metadata_cache_store(metadata_cache, catalog.view, check->name, outcome->metadata);
    outcome->still_fresh = outcome->metadata && metadata_cache_peek(metadata_cache, arena, catalog.view,
                                                                    check->name) == outcome->metadata;
}

static void run_check(struct task *task)
{
    struct check *check = CONTAINER_OF(task, struct check, task);
    struct metadata_checks *checks = check->lane->checks;
    struct outcome outcome = {.begun_ms = clock_now_ms()};
    struct arena arena = {0};

    pthread_mutex_lock(&checks->mutex);
    discount_queueing(check);
    check->state = CHECK_RUNNING;
    pthread_mutex_unlock(&checks->mutex);

    ask(check, &arena, &outcome);
    pthread_mutex_lock(&checks->mutex);
    conclude(check, &outcome);
    unlock_and_finish(checks);
    arena_release(&arena);
}

static struct lane *lane_of(struct metadata_checks *checks, const struct catalog_report *catalog)
{
    struct lane *lane = map_get(checks->lanes, bytes_of_text(catalog->view->name));

    if (!lane) {
        lane = ARENA_NEW(&checks->arena, struct lane);
        *lane = (struct lane){.checks = checks,
                              .catalog = arena_strdup(&checks->arena, catalog->view->name),
                              .pool = catalog->pool,
                              .stalls.arena = &checks->arena};
        map_put(&checks->arena, checks->lanes, bytes_of_text(lane->catalog), lane);
    }
    return lane;
}

/* A query or a flush may have got the answer that a stalled check still waits for, on a dead connection. */
static bool is_overtaken(const struct check *check, const struct cached_metadata *metadata)
{
    return check->stall.catalog && metadata && cached_metadata_state(metadata).checked_ms > check->begun_ms;
}

static struct check *check_for(struct lane *lane, const struct metadata_wait *wait,
                               const struct metadata_want *want)
{
    struct map *by_name = &lane->checks->by_name;
    struct bytes key = metadata_cache_key(wait->arena, wait->catalog.view, want->name);
    struct check *check = MAP_FIND(by_name, key, struct check, by_name);

    if (check && !is_overtaken(check, want->metadata))
        return check;
    if (check)
        stalls_note_answer(&lane->stalls, cached_metadata_state(want->metadata).checked_ms);
    if (check && check->state == CHECK_RESTING)
        check_free(check);
    else if (check)
        supersede(check);
    check = memory_zeroed(sizeof *check);
    check->lane = lane;
    check->name = copy_name(&check->arena, want->name);
    check->task.run = run_check;
    check->patience = stalls_patience(&lane->stalls, want->metadata);
    map_add(by_name, &check->by_name, arena_copy(&check->arena, key));
    return check;
}

static void join(struct lane *lane, struct metadata_wait *wait, struct metadata_want *want)
{
    struct check *check = check_for(lane, wait, want);
    bool waits = wait->need == NEED_AN_ANSWER || (!check->stall.catalog && !lane->stalls.silent);

    *want = (struct metadata_want){.name = want->name,
                                   .asked = true,
                                   .metadata = want->metadata,
                                   .wait = wait,
                                   .joined_late = check->state == CHECK_RUNNING};
    check->wanted_ms = clock_now_ms();
    if (waits) {
        wait->pending++;
        list_append(&check->wants, &want->link);
    }
    if (check->state == CHECK_RESTING)
        submit(check);
    else if (check->state == CHECK_QUEUED && waits)
        pool_hasten(lane->pool, &check->task);
}

void metadata_checks_wait(struct metadata_checks *checks, struct metadata_wait *wait)
{
    pthread_mutex_lock(&checks->mutex);
    struct lane *lane = lane_of(checks, &wait->catalog);

    for (size_t i = 0; i < wait->count; i++) {
        if (wait->wants[i].asked)
            join(lane, wait, &wait->wants[i]);
    }
    if (wait->pending == 0)
        list_append(&checks->finished, &wait->link);
    unlock_and_finish(checks);
}

bool metadata_checks_have_stalled(struct metadata_checks *checks, const struct catalog_view *catalog)
{
    pthread_mutex_lock(&checks->mutex);
    const struct lane *lane = map_get(checks->lanes, bytes_of_text(catalog->name));
    bool any = lane && lane->stalls.count > 0;
    pthread_mutex_unlock(&checks->mutex);
    return any;
}

struct metadata_checks *metadata_checks_new(struct metadata_cache *metadata_cache, struct registry *registry)
{
    struct metadata_checks *checks = memory_zeroed(sizeof *checks);

    checks->metadata_cache = metadata_cache;
    checks->registry = registry;
    checks->lanes = map_in(&checks->arena);
    pthread_mutex_init(&checks->mutex, NULL);
    pthread_cond_init(&checks->changed, NULL);
    checks->thread = thread_start("head-checks", keep_time, checks);
    return checks;
}

void metadata_checks_stop(struct metadata_checks *checks)
{
    if (!checks)
        return;
    pthread_mutex_lock(&checks->mutex);
    checks->stopping = true;
    pthread_cond_signal(&checks->changed);
    pthread_mutex_unlock(&checks->mutex);
    pthread_join(checks->thread, NULL);
}

void metadata_checks_free(struct metadata_checks *checks)
{
    if (!checks)
        return;
    for (struct map_entry *entry = checks->by_name.head, *next; entry; entry = next) {
        next = map_next(entry);
        check_free(CONTAINER_OF(entry, struct check, by_name));
    }
    timers_free(&checks->timers);
    arena_release(&checks->arena);
    free(checks);
}
