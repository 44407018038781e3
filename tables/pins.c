#include "tables/pins.h"

#include "base/clock.h"
#include "tables/runtime.h"

#include <stdlib.h>

struct pins {
    pthread_mutex_t mutex;
    struct list in_arenas;
    struct list timed; /* the least recently renewed first */
    struct map timed_by_key;
};

struct entry {
    struct link link;
    struct map_entry by_key;
    struct pins *pins;
    int64_t until_ms;
    struct pin pin;
    char key[]; /* the UUID, a NUL and the snapshot's id */
};

struct pins *pins_new(void)
{
    struct pins *pins = memory_zeroed(sizeof *pins);

    pthread_mutex_init(&pins->mutex, NULL);
    return pins;
}

/* Stops at the first pin that is still in force, so one that has ended may stay a little longer. */
static void drop_ended(struct pins *pins, int64_t now_ms)
{
    while (pins->timed.first && CONTAINER_OF(pins->timed.first, struct entry, link)->until_ms <= now_ms) {
        struct entry *entry = CONTAINER_OF(list_take_first(&pins->timed), struct entry, link);

        map_remove(&pins->timed_by_key, &entry->by_key);
        free(entry);
    }
}

void pins_free(struct pins *pins)
{
    drop_ended(pins, NEVER);
    free(pins);
}

static struct bytes key_of(const struct entry *entry)
{
    return bytes_of(entry->key, strlen(entry->key) + 1 + sizeof(int64_t));
}

static struct entry *entry_new(struct pins *pins, const char *uuid, int64_t snapshot_id, enum pin_reach reach)
{
    struct entry *entry = memory_zeroed(sizeof *entry + strlen(uuid) + 1 + sizeof snapshot_id);

    entry->pins = pins;
    entry->until_ms = NEVER;
    entry->pin = (struct pin){reach, snapshot_id, clock_steady_us()};
    memcpy(stpcpy(entry->key, uuid) + 1, &snapshot_id, sizeof snapshot_id);
    return entry;
}

static void unpin(void *object)
{
    struct entry *entry = object;

    pthread_mutex_lock(&entry->pins->mutex);
    list_remove(&entry->link);
    pthread_mutex_unlock(&entry->pins->mutex);
    free(entry);
}

void pins_add(struct registry *registry, struct arena *arena, const char *uuid, int64_t snapshot_id,
              enum pin_reach reach)
{
    if (!uuid)
        return;
    struct pins *pins = registry->pins;
    struct entry *entry = entry_new(pins, uuid, snapshot_id, reach);

    pthread_mutex_lock(&pins->mutex);
    list_append(&pins->in_arenas, &entry->link);
    pthread_mutex_unlock(&pins->mutex);
    arena_defer(arena, unpin, entry);
}

void pins_add_until(struct registry *registry, const char *uuid, int64_t snapshot_id, int64_t until_ms)
{
    if (!uuid)
        return;
    struct pins *pins = registry->pins;
    struct entry *fresh = entry_new(pins, uuid, snapshot_id, PIN_ONE);

    pthread_mutex_lock(&pins->mutex);
    drop_ended(pins, clock_now_ms());
    struct entry *entry = MAP_FIND(&pins->timed_by_key, key_of(fresh), struct entry, by_key);

    if (entry) {
        entry->until_ms = MAX(entry->until_ms, until_ms);
        free(fresh);
    } else {
        entry = fresh;
        entry->until_ms = until_ms;
        map_add(&pins->timed_by_key, &entry->by_key, key_of(entry));
    }
    list_append(&pins->timed, &entry->link);
    pthread_mutex_unlock(&pins->mutex);
}

struct pin *pins_list(struct registry *registry, struct arena *arena, const char *uuid, size_t *count)
{
    struct pins *pins = registry->pins;
    const struct list *lists[] = {&pins->in_arenas, &pins->timed};
    int64_t now_ms = clock_now_ms();
    struct pin *found = NULL;

    *count = 0;
    pthread_mutex_lock(&pins->mutex);
    for (size_t i = 0; uuid && i < COUNT_OF(lists); i++) {
        for (struct link *link = lists[i]->first; link; link = link->next) {
            const struct entry *entry = CONTAINER_OF(link, struct entry, link);

            if (entry->until_ms > now_ms && strcasecmp(entry->key, uuid) == 0)
                *ARENA_PUSH(arena, found, *count) = entry->pin;
        }
    }
    pthread_mutex_unlock(&pins->mutex);
    return found;
}

/* Writers' clocks may disagree, so a later time or a later place in the history is enough. Format version 1
 * has no sequence numbers, and there the order of the table's snapshots stands for them. */
static bool may_follow(const struct snapshot *snapshot, const struct snapshot *first)
{
    if (snapshot->timestamp_ms >= first->timestamp_ms)
        return true;
    if (first->sequence_number > 0)
        return snapshot->sequence_number > first->sequence_number;
    return snapshot > first;
}

void pins_spare(struct registry *registry, const struct table *table, bool *expiring)
{
    struct arena arena = {0};
    size_t count;
    const struct pin *pins = pins_list(registry, &arena, table->uuid, &count);

    for (size_t p = 0; p < count; p++) {
        const struct snapshot *pinned = table_snapshot(table, pins[p].snapshot_id);

        if (pinned)
            expiring[pinned - table->snapshots] = false;
        if (pins[p].reach != PIN_ONWARD)
            continue;
        bool pins_all = pins[p].snapshot_id == NO_SNAPSHOT;

        for (size_t i = 0; i < table->snapshot_count; i++) {
            if (pinned ? may_follow(&table->snapshots[i], pinned) : pins_all)
                expiring[i] = false;
        }
    }
    arena_release(&arena);
}
