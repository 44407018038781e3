#include "jobs/scheduler/lanes.h"

#include "base/clock.h"
#include "base/text.h"

#include <stdlib.h>

enum {
    /* Bounds the memory that the plans of a lane's waiting jobs take. */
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

static bool differ_only_in_storage(const struct lane_key *a, const struct lane_key *b)
{
    return a->has_failed == b->has_failed && a->is_large == b->is_large &&
           a->reads_other_tables == b->reads_other_tables && text_equal(a->catalog, b->catalog);
}

/* If there is no such lane, *siblings is the number of those that differ only in their storage. */
static struct lane *find(const struct lanes *lanes, const struct lane_key *key, size_t *siblings)
{
    *siblings = 0;
    for (struct link *link = lanes->list.first; link; link = link->next) {
        const struct lane_key *other = &LANE_OF(link)->key;

        if (!differ_only_in_storage(other, key))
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
    /* It leaves only now, or an unchanged lane could be freed in between. */
    lanes_leave(entry);
    entry->lane = lane;
    /* Only the start of jobs is limited by MAX_PLANS, and expiries come to this lane after they have begun.
     */
    if (lane->key.reads_other_tables && lane->plans > MAX_PLANS)
        entry->job->kind->drop_plan(entry->job);
}

/* Until a job has begun its lane is chosen anew, since its table may grow or fail meanwhile. */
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
    bool can_start_other = lane->runnable.first && has_room(lane);

    if (!automatic && !can_start_other)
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
