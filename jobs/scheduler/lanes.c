#include "jobs/scheduler/lanes.h"

#include "base/clock.h"
#include "base/text.h"

#include <stdlib.h>

enum {
    MAX_PLANS = 64,
    /* Bounds the threads where each table has a bucket of its own. */
    MAX_BUCKET_LANES_PER_CATALOG = 16,
};

#define LANE_OF(link) CONTAINER_OF(link, struct lane, in_lanes)

static const char *storage_of(struct arena *arena, const char *location)
{
    if (!location)
        return OTHER_STORAGE;
    struct bytes bucket = storage_bucket(location);

    if (!bucket.data)
        return LOCAL_STORAGE;
    return arena_printf(arena, "s3://%.*s", (int)bucket.size, (const char *)bucket.data);
}

static struct lane_key key_of(const struct job *job, struct arena *arena)
{
    struct job_profile profile = job->kind->profile(job, arena);

    return (struct lane_key){.catalog = job->row.catalog,
                             .storage = storage_of(arena, profile.location),
                             .has_failed = job->has_stalled || profile.table_has_failed,
                             .is_large = profile.is_large,
                             .reads_other_tables = job->reads_other_tables};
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

static bool may_hold_plan(const struct job_entry *entry)
{
    return entry->began_us && entry->job->kind->drop_plan;
}

void lanes_join(struct lanes *lanes, struct job_entry *entry)
{
    struct arena arena = {0};
    struct lane *lane = lane_for(lanes, key_of(entry->job, &arena));

    arena_release(&arena);
    lane->members++;
    lane->plans += may_hold_plan(entry);
    lanes_leave(entry);
    entry->lane = lane;
    /* Expiries come here with their plans, however many wait already. */
    if (lane->key.reads_other_tables && lane->plans > MAX_PLANS)
        entry->job->kind->drop_plan(entry->job);
}

/* Until a job has begun, its table may grow or fail. */
bool lanes_keep(const struct job_entry *entry)
{
    return entry->job->row.state == JOB_RUNNING &&
           entry->lane->key.reads_other_tables == entry->job->reads_other_tables;
}

void lanes_leave(struct job_entry *entry)
{
    struct lane *lane = entry->lane;

    if (!lane)
        return;
    entry->lane = NULL;
    lane->plans -= may_hold_plan(entry);
    if (--lane->members > 0)
        return;
    list_remove(&lane->in_lanes);
    arena_release(&lane->arena);
    free(lane);
}

void lanes_queue(struct job_entry *entry)
{
    bool is_new_and_automatic = !entry->job->row.number && !entry->began_us;

    entry->place = PLACE_LANE;
    list_append(is_new_and_automatic ? &entry->lane->automatic : &entry->lane->runnable, &entry->in_queue);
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
static struct job_entry *take_from(struct lane *lane)
{
    bool automatic = (lane->automatic_next || !lane->runnable.first) && lane_can_start_automatic(lane);

    if (!automatic && !(lane->runnable.first && has_room(lane)))
        return NULL;
    struct link *link = list_take_first(automatic ? &lane->automatic : &lane->runnable);
    struct job_entry *entry = ENTRY_OF(link);

    lane->automatic_next = !automatic;
    if (!entry->began_us) {
        entry->began_us = clock_steady_us();
        lane->plans += may_hold_plan(entry);
    }
    return entry;
}

struct job_entry *lanes_take(struct lanes *lanes)
{
    for (struct link *link = lanes->list.first; link; link = link->next) {
        struct job_entry *entry = take_from(LANE_OF(link));

        if (entry) {
            list_append(&lanes->list, link);
            return entry;
        }
    }
    return NULL;
}
