/* The pauses in force, by the keys of their scopes. The keys are stored in state.db, so their form is fixed.
 */
#include "tables/runtime.h"

#include "base/clock.h"

#include <stdlib.h>

struct pause {
    struct map_entry by_scope;
    struct pause_row row;
};

static const char *key_by_uuid(struct arena *arena, const char *uuid)
{
    return arena_printf(arena, "table:%s", uuid);
}

const char *pause_key_by_name(struct arena *arena, const struct runtime *table)
{
    return arena_printf(arena, "name:%s.%s", table->catalog->name,
                        table_name_text(arena, runtime_name(table)));
}

static const char *key_of(struct arena *arena, const char *catalog, const struct runtime *table)
{
    if (table && table->record.uuid)
        return key_by_uuid(arena, table->record.uuid);
    if (table)
        return pause_key_by_name(arena, table);
    return catalog ? arena_printf(arena, "catalog:%s", catalog) : "all";
}

const char *pause_key(struct arena *arena, struct pause_scope scope)
{
    return scope.uuid ? key_by_uuid(arena, scope.uuid) : key_of(arena, scope.catalog, scope.table);
}

static void remove_pause(struct registry *registry, struct pause *pause)
{
    map_remove(&registry->pauses, &pause->by_scope);
    free((void *)pause->row.scope);
    free((void *)pause->row.reason);
    free(pause);
}

void pauses_put(struct registry *registry, const struct pause_row *row)
{
    struct pause *pause = MAP_FIND(&registry->pauses, bytes_of_text(row->scope), struct pause, by_scope);

    if (pause)
        remove_pause(registry, pause);
    if (row->until_ms <= clock_now_ms())
        return;
    pause = memory_zeroed(sizeof *pause);
    pause->row = (struct pause_row){memory_strdup(row->scope), row->until_ms,
                                    row->reason ? memory_strdup(row->reason) : NULL};
    map_add(&registry->pauses, &pause->by_scope, bytes_of_text(pause->row.scope));
}

static void put_stored(void *registry, const struct pause_row *row)
{
    pauses_put(registry, row);
}

enum status pauses_load(struct registry *registry, struct error *err)
{
    return pause_rows_read(registry->state, put_stored, registry, err);
}

void pauses_free(struct registry *registry)
{
    while (registry->pauses.head)
        remove_pause(registry, MAP_OWNER(registry->pauses.head, struct pause, by_scope));
}

static const struct pause_row *active_pause(const struct registry *registry, const char *scope,
                                            int64_t now_ms)
{
    const struct pause *pause = MAP_FIND(&registry->pauses, bytes_of_text(scope), struct pause, by_scope);

    return pause && pause->row.until_ms > now_ms ? &pause->row : NULL;
}

const struct pause_row *runtime_pause(const struct runtime *runtime, int64_t now_ms)
{
    const struct registry *registry = runtime->catalog->registry;
    const struct pause_row *longest = NULL;
    struct arena arena = {0};

    if (map_size(&registry->pauses) == 0)
        return NULL;
    const char *scopes[] = {key_of(&arena, NULL, runtime), pause_key_by_name(&arena, runtime),
                            key_of(&arena, runtime->catalog->name, NULL), key_of(&arena, NULL, NULL)};

    for (size_t i = 0; i < COUNT_OF(scopes); i++) {
        const struct pause_row *pause = active_pause(registry, scopes[i], now_ms);

        if (pause && (!longest || pause->until_ms > longest->until_ms))
            longest = pause;
    }
    arena_release(&arena);
    return longest;
}

enum pause_level pause_level_of(struct pause_scope scope)
{
    if (scope.table)
        return PAUSE_OF_TABLE;
    return scope.catalog ? PAUSE_OF_CATALOG : PAUSE_OF_EVERYTHING;
}

static struct wait_reason find_pause(const struct registry *registry, struct arena *arena, const char *scope)
{
    const struct pause_row *pause = active_pause(registry, scope, clock_now_ms());

    if (!pause)
        return (struct wait_reason){WAIT_REASON_NONE, 0, NULL};
    return (struct wait_reason){WAIT_REASON_PAUSED, pause->until_ms,
                                pause->reason ? arena_strdup(arena, pause->reason) : NULL};
}

struct pauses pauses_find(const struct registry *registry, struct arena *arena, struct pause_scope scope)
{
    struct pauses pauses = {0};

    if (map_size(&registry->pauses) == 0)
        return pauses;
    if (scope.table) {
        struct wait_reason by_uuid = find_pause(registry, arena, pause_key(arena, scope));
        struct wait_reason by_name = find_pause(registry, arena, pause_key_by_name(arena, scope.table));

        pauses.at[PAUSE_OF_TABLE] = by_name.until_ms > by_uuid.until_ms ? by_name : by_uuid;
    }
    if (scope.catalog)
        pauses.at[PAUSE_OF_CATALOG] = find_pause(registry, arena, key_of(arena, scope.catalog, NULL));
    pauses.at[PAUSE_OF_EVERYTHING] = find_pause(registry, arena, key_of(arena, NULL, NULL));
    return pauses;
}

struct pauses pauses_get(struct registry *registry, struct arena *arena, struct pause_scope scope)
{
    registry_lock(registry);
    struct pauses pauses = pauses_find(registry, arena, scope);
    registry_unlock(registry);
    return pauses;
}

struct wait_reason pause_get(struct registry *registry, struct arena *arena, const char *catalog)
{
    struct pause_scope scope = {.catalog = catalog};

    return pauses_get(registry, arena, scope).at[pause_level_of(scope)];
}
