#include "jobs/scheduler/lanes.h"

#include "base/clock.h"
#include "base/text.h"
#include "jobs/housekeeping/housekeeping.h"
#include "tables/reports.h"

#include <stdlib.h>

enum {
    MAX_PLANS = 64,
    /* Bounds the threads where each table has a bucket of its own. */
    MAX_BUCKET_LANES_PER_CATALOG = 16,
    /* A flush is large from this fraction of the flushes' memory on. */
    LARGE_FLUSH_DIVISOR = 32,
};

#define LANE_OF(link) CONTAINER_OF(link, struct lane, in_lanes)

static const char *storage_of(struct arena *arena, const char *location)
{
    if (!location)
        return OTHER_STORAGE;
    const char *separator = strstr(location, "://");

    if (!separator || !storage_is_remote(location))
        return LOCAL_STORAGE;
    const char *bucket = separator + strlen("://");

    return arena_printf(arena, "s3://%.*s", (int)strcspn(bucket, "/"), bucket);
}

static const char *location_in(const struct table_record *record)
{
    return record->data_folder ? record->data_folder : record->location;
}

/* A table that has only taken rows so far has a head, and no runtime yet. */
static const char *location_of_flush(const struct job *job, struct arena *arena)
{
    const struct job_context *context = job->context;
    struct runtime *table = registry_find(context->registry, arena, job->catalog, job->row.name);
    struct catalog_report catalog;
    struct error err;

    if (table) {
        struct table_report report = runtime_report(table, arena);

        if (report.record.location)
            return location_in(&report.record);
    }
    if (catalogs_get(context->registry, arena, job->catalog, &catalog, &err) != STATUS_OK)
        return NULL;
    const struct cached_metadata *head =
        metadata_cache_last(context->metadata_cache, arena, catalog.view, job->row.name);

    return head ? head->configured.table->location : NULL;
}

static struct lane_key key_of(const struct job *job, struct arena *arena)
{
    if (job->kind != &flush_kind) {
        struct table_report report = runtime_report(job->table, arena);

        return (struct lane_key){job->catalog, storage_of(arena, location_in(&report.record)),
                                 .has_failed = job->has_stalled || report.record.backoff.count > 0,
                                 .reads_other_tables = job->reads_other_tables};
    }
    struct stream_report stream = wal_report(job->context->wal, arena, job->table_key);

    return (struct lane_key){job->catalog, storage_of(arena, location_of_flush(job, arena)),
                             .has_failed = job->has_stalled || stream.failure != NULL,
                             .is_large = stream.bytes >= budget_share(BUDGET_FLUSHES) / LARGE_FLUSH_DIVISOR};
}

/* Also counts the catalog's lanes of that sort, if none matches. */
static struct lane *find(const struct lanes *lanes, const struct lane_key *key, size_t *siblings)
{
    *siblings = 0;
    for (struct link *link = lanes->list.first; link; link = link->next) {
        const struct lane_key *other = &LANE_OF(link)->key;

        if (other->has_failed != key->has_failed || other->is_large != key->is_large ||
            other->reads_other_tables != key->reads_other_tables || !text_equal(other->catalog, key->catalog))
            continue;
        if (text_equal(other->storage, key->storage))
            return LANE_OF(link);
        ++*siblings;
    }
    return NULL;
}

static struct lane *lane_for(struct lanes *lanes, struct lane_key key)
{
    size_t siblings;
    struct lane *lane = find(lanes, &key, &siblings);

    if (!lane && siblings >= MAX_BUCKET_LANES_PER_CATALOG && !text_equal(key.storage, LOCAL_STORAGE)) {
        key.storage = OTHER_STORAGE;
        lane = find(lanes, &key, &siblings);
    }
    if (lane)
        return lane;
    lane = memory_zeroed(sizeof *lane);
    lane->key = key;
    lane->key.catalog = arena_strdup(&lane->arena, key.catalog);
    lane->key.storage = arena_strdup(&lane->arena, key.storage);
    lane->slots = key.is_large ? &lanes->large_slots : &lanes->slots;
    lane->width = lanes->width;
    list_append(&lanes->list, &lane->in_lanes);
    return lane;
}

static bool may_hold_plan(const struct job *job)
{
    return job->began_us && job->kind != &flush_kind;
}

void lanes_join(struct lanes *lanes, struct job *job)
{
    struct arena arena = {0};
    struct lane *lane = lane_for(lanes, key_of(job, &arena));

    arena_release(&arena);
    lane->members++;
    lane->plans += may_hold_plan(job);
    lanes_leave(job);
    job->lane = lane;
    /* Expiries come here with their plans, however many wait already. */
    if (lane->key.reads_other_tables && lane->plans > MAX_PLANS)
        housekeeping_drop_plan(job);
}

/* Until a job has begun, its table may grow or fail. */
bool lanes_keep(const struct job *job)
{
    return job->row.state == JOB_RUNNING && job->lane->key.reads_other_tables == job->reads_other_tables;
}

void lanes_leave(struct job *job)
{
    struct lane *lane = job->lane;

    if (!lane)
        return;
    job->lane = NULL;
    lane->plans -= may_hold_plan(job);
    if (--lane->members > 0)
        return;
    list_remove(&lane->in_lanes);
    arena_release(&lane->arena);
    free(lane);
}

void lanes_queue(struct job *job)
{
    bool is_new_and_automatic = !job->row.number && !job->began_us;

    job->place = PLACE_LANE;
    list_append(is_new_and_automatic ? &job->lane->automatic : &job->lane->runnable, &job->in_queue);
}

bool lane_is_full(const struct lane *lane)
{
    return lane->running >= lane->width;
}

static bool has_room(const struct lane *lane)
{
    return !lane_is_full(lane) && slots_have_room(lane->slots);
}

bool lane_can_start_automatic(const struct lane *lane)
{
    return lane->automatic.first && lane->plans < MAX_PLANS + lane->width && has_room(lane);
}

bool lanes_can_start_automatic(const struct lanes *lanes)
{
    for (struct link *link = lanes->list.first; link; link = link->next) {
        if (lane_can_start_automatic(LANE_OF(link)))
            return true;
    }
    return false;
}

/* The two queues are served alternately. */
static struct job *take_from(struct lane *lane)
{
    bool automatic = (lane->automatic_next || !lane->runnable.first) && lane_can_start_automatic(lane);

    if (!automatic && !(lane->runnable.first && has_room(lane)))
        return NULL;
    struct link *link = list_take_first(automatic ? &lane->automatic : &lane->runnable);
    struct job *job = CONTAINER_OF(link, struct job, in_queue);

    lane->automatic_next = !automatic;
    if (!job->began_us) {
        job->began_us = clock_steady_us();
        lane->plans += may_hold_plan(job);
    }
    return job;
}

struct job *lanes_take(struct lanes *lanes)
{
    for (struct link *link = lanes->list.first; link; link = link->next) {
        struct job *job = take_from(LANE_OF(link));

        if (job) {
            list_append(&lanes->list, link);
            return job;
        }
    }
    return NULL;
}
