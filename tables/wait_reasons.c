#include "tables/runtime.h"

#include "base/clock.h"

#include <stdlib.h>

#define LOAD_HOLD_MS MINUTE_MS
#define MAX_LOAD_HOLD_MS (5 * MINUTE_MS)

struct pause {
    struct map_entry by_scope;
    struct pause_row row;
};

const char *wait_reason_code(enum wait_reason_kind kind)
{
    static const char *const codes[] = {NULL,
                                        "observed",
                                        "paused",
                                        "outside-window",
                                        "back-off",
                                        "row-level-statements",
                                        "unpublished-branch",
                                        "staged-snapshot",
                                        "min-plan-interval"};

    return codes[kind];
}

const char *wait_reason_explain(struct arena *arena, const struct wait_reason *hold)
{
    static const char *const texts[] = {
        NULL,
        "Sinter only observes this table; see the catalog's manage list, and --observe",
        "automatic work is paused",
        "no time window is open",
        "backing off after the last job",
        "a rewrite could fail another engine's MERGE, UPDATE or DELETE",
        "main has to stay where it is for a fast-forward to this branch",
        "main has to stay where it is until this staged snapshot is published",
        "self-optimizing.min-plan-interval has not passed since the last job began",
    };

    return hold->detail ? arena_printf(arena, "%s: %s", texts[hold->kind], hold->detail) : texts[hold->kind];
}

struct wait_reason wait_reason_for_writers(const struct writer_wait *wait)
{
    struct wait_reason hold = {WAIT_REASON_STATEMENTS, wait->until_ms, wait->detail};

    if (wait->kind == WAIT_BRANCH)
        hold.kind = WAIT_REASON_BRANCH;
    if (wait->kind == WAIT_STAGED)
        hold.kind = WAIT_REASON_STAGED;
    return hold;
}

/* Scopes are stored. */
static const char *uuid_scope(struct arena *arena, const char *uuid)
{
    return arena_printf(arena, "table:%s", uuid);
}

/* For a table whose UUID is not known. Such a pause stays in force once it is. */
static const char *name_scope(struct arena *arena, const struct runtime *table)
{
    return arena_printf(arena, "name:%s.%s", table->catalog->name,
                        table_name_text(arena, runtime_name(table)));
}

static const char *scope_text(struct arena *arena, const char *catalog, const struct runtime *table)
{
    if (table && table->record.uuid)
        return uuid_scope(arena, table->record.uuid);
    if (table)
        return name_scope(arena, table);
    return catalog ? arena_printf(arena, "catalog:%s", catalog) : "all";
}

static const char *stored_scope(struct arena *arena, struct pause_scope scope)
{
    return scope.uuid ? uuid_scope(arena, scope.uuid) : scope_text(arena, scope.catalog, scope.table);
}

static void forget(struct registry *registry, struct pause *pause)
{
    map_remove(&registry->pauses, &pause->by_scope);
    free((void *)pause->row.scope);
    free((void *)pause->row.reason);
    free(pause);
}

static void remember(void *context, const struct pause_row *row)
{
    struct registry *registry = context;
    struct pause *pause = MAP_FIND(&registry->pauses, bytes_of_text(row->scope), struct pause, by_scope);

    if (pause)
        forget(registry, pause);
    if (row->until_ms <= clock_now_ms())
        return;
    pause = memory_zeroed(sizeof *pause);
    pause->row = (struct pause_row){memory_strdup(row->scope), row->until_ms,
                                    row->reason ? memory_strdup(row->reason) : NULL};
    map_add(&registry->pauses, &pause->by_scope, bytes_of_text(pause->row.scope));
}

enum status pauses_load(struct registry *registry, struct error *err)
{
    return pause_rows_read(registry->state, remember, registry, err);
}

void pauses_free(struct registry *registry)
{
    while (registry->pauses.head)
        forget(registry, MAP_OWNER(registry->pauses.head, struct pause, by_scope));
}

static const struct pause_row *active_pause(const struct registry *registry, const char *scope,
                                            int64_t now_ms)
{
    const struct pause *pause = MAP_FIND(&registry->pauses, bytes_of_text(scope), struct pause, by_scope);

    return pause && pause->row.until_ms > now_ms ? &pause->row : NULL;
}

/* Of the pauses that cover the table, the one that ends last. */
const struct pause_row *runtime_pause(const struct runtime *runtime, int64_t now_ms)
{
    const struct registry *registry = runtime->catalog->registry;
    const struct pause_row *longest = NULL;
    struct arena arena = {0};

    if (map_size(&registry->pauses) == 0)
        return NULL;
    const char *scopes[] = {scope_text(&arena, NULL, runtime), name_scope(&arena, runtime),
                            scope_text(&arena, runtime->catalog->name, NULL), scope_text(&arena, NULL, NULL)};

    for (size_t i = 0; i < COUNT_OF(scopes); i++) {
        const struct pause_row *pause = active_pause(registry, scopes[i], now_ms);

        if (pause && (!longest || pause->until_ms > longest->until_ms))
            longest = pause;
    }
    arena_release(&arena);
    return longest;
}

struct wait_reason runtime_wait_reason(const struct runtime *runtime, int64_t now_ms)
{
    const struct table_record *record = &runtime->record;
    const struct catalog_view *view = runtime->catalog->view;
    const struct pause_row *pause = runtime_pause(runtime, now_ms);
    int64_t open_ms = windows_next_open_ms(&runtime->catalog->registry->windows, now_ms);
    /* A clock that is set back must not stretch the interval. */
    int64_t plan_ms =
        record->planned_ms > now_ms ? 0 : clock_after(record->planned_ms, record->min_plan_interval_ms);

    if (!view || !catalog_view_manages(view, runtime_name(runtime)))
        return (struct wait_reason){WAIT_REASON_OBSERVED, NEVER, NULL};
    if (pause)
        return (struct wait_reason){WAIT_REASON_PAUSED, pause->until_ms, pause->reason};
    if (open_ms > now_ms)
        return (struct wait_reason){WAIT_REASON_WINDOW, open_ms, NULL};
    if (record->backoff.until_ms > now_ms)
        return (struct wait_reason){WAIT_REASON_BACK_OFF, record->backoff.until_ms, record->backoff.message};
    if (record->writer_wait.kind != WAIT_NONE)
        return wait_reason_for_writers(&record->writer_wait);
    if (runtime->load_hold_until_ms > now_ms)
        return (struct wait_reason){WAIT_REASON_STATEMENTS, runtime->load_hold_until_ms,
                                    "one may have begun with the load that has flushed the table"};
    if (record->planned_ms && plan_ms > now_ms)
        return (struct wait_reason){WAIT_REASON_PLAN_INTERVAL, plan_ms, NULL};
    return (struct wait_reason){WAIT_REASON_NONE, NEVER, NULL};
}

void delay_compaction_for_load(struct runtime *runtime)
{
    struct registry *registry = runtime->catalog->registry;
    int64_t now_ms = clock_now_ms();

    pthread_mutex_lock(&registry->mutex);
    bool has_had_its_turn = runtime->record.planned_ms > runtime->load_hold_began_ms ||
                            now_ms > runtime->load_hold_until_ms + LOAD_HOLD_MS;

    if (has_had_its_turn)
        runtime->load_hold_began_ms = now_ms;
    runtime->load_hold_until_ms = MIN(now_ms + LOAD_HOLD_MS, runtime->load_hold_began_ms + MAX_LOAD_HOLD_MS);
    runtime_reschedule(runtime, now_ms);
    pthread_mutex_unlock(&registry->mutex);
}

static void apply_pause(struct registry *registry, struct runtime *table, const struct pause_row *row)
{
    remember(registry, row);
    if (!table) {
        registry_reschedule_all(registry);
        return;
    }
    if (row->until_ms <= clock_now_ms() && !table->dropped) {
        struct table_record record = table->record;

        record.backoff = (struct backoff){0};
        for (size_t i = 0; i < HOUSEKEEPING_TYPE_COUNT; i++)
            record.housekeeping[i].began_ms =
                record.housekeeping[i].failures ? 0 : record.housekeeping[i].began_ms;
        runtime_assign(table, &record);
        runtime_save(table);
    }
    runtime_reschedule(table, clock_now_ms());
}

enum status pause_set(struct registry *registry, struct pause_scope scope, int64_t until_ms,
                      const char *reason, struct error *err)
{
    struct arena arena = {0};

    pthread_mutex_lock(&registry->control_mutex);
    pthread_mutex_lock(&registry->mutex);
    struct pause_row row = {stored_scope(&arena, scope), until_ms, reason};
    pthread_mutex_unlock(&registry->mutex);

    /* The pause under the table's name, if there is one, gives way. */
    struct pause_row by_name = {scope.table ? name_scope(&arena, scope.table) : row.scope, 0, NULL};
    bool twofold = strcmp(by_name.scope, row.scope) != 0;
    enum status status = pause_row_save(registry->state, &row, err);

    if (status == STATUS_OK && twofold)
        status = pause_row_save(registry->state, &by_name, err);
    if (status == STATUS_OK) {
        pthread_mutex_lock(&registry->mutex);
        if (twofold)
            remember(registry, &by_name);
        apply_pause(registry, scope.table, &row);
        pthread_mutex_unlock(&registry->mutex);
    }
    pthread_mutex_unlock(&registry->control_mutex);
    arena_release(&arena);
    return status;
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
        struct wait_reason by_uuid = find_pause(registry, arena, stored_scope(arena, scope));
        struct wait_reason by_name = find_pause(registry, arena, name_scope(arena, scope.table));

        pauses.at[PAUSE_OF_TABLE] = by_name.until_ms > by_uuid.until_ms ? by_name : by_uuid;
    }
    if (scope.catalog)
        pauses.at[PAUSE_OF_CATALOG] = find_pause(registry, arena, scope_text(arena, scope.catalog, NULL));
    pauses.at[PAUSE_OF_EVERYTHING] = find_pause(registry, arena, scope_text(arena, NULL, NULL));
    return pauses;
}

struct pauses pauses_get(struct registry *registry, struct arena *arena, struct pause_scope scope)
{
    pthread_mutex_lock(&registry->mutex);
    struct pauses pauses = pauses_find(registry, arena, scope);
    pthread_mutex_unlock(&registry->mutex);
    return pauses;
}

struct wait_reason pause_get(struct registry *registry, struct arena *arena, const char *catalog)
{
    struct pause_scope scope = {.catalog = catalog};

    return pauses_get(registry, arena, scope).at[pause_level_of(scope)];
}
