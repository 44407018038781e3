#include "tables/reports.h"

#include "base/clock.h"
#include "base/text.h"
#include "tables/runtime.h"

#include <fnmatch.h>
#include <stdlib.h>

const char *const table_status_names[TABLE_STATUS_COUNT + 1] = {"idle", "pending", "running", "blocked",
                                                                NULL};

const char *const table_order_names[] = {
    [BY_NAME] = "name", [BY_HEALTH] = "health", [BY_DATA_FILES] = "data-files", [BY_BYTES] = "bytes", NULL};

static enum table_status status_of(const struct runtime *runtime)
{
    const struct evaluation *evaluation = &runtime->record.evaluation;

    if (reason_blocks(evaluation->reason))
        return TABLE_BLOCKED;
    if (runtime->claim == CLAIM_RUNNING)
        return TABLE_RUNNING;
    return runtime->claim == CLAIM_QUEUED || evaluation->pending_count > 0 ? TABLE_PENDING : TABLE_IDLE;
}

static const char *copy_text(struct arena *arena, const char *text)
{
    return text ? arena_strdup(arena, text) : NULL;
}

/* A refresh that waits for a silent storage fails only after minutes. */
static const char *refresh_error_of(const struct runtime *runtime, struct arena *arena)
{
    const struct catalog_view *view = runtime->catalog->view;
    bool is_waiting = (runtime->refreshing || runtime->wants) && runtime->record.location && view;

    if (runtime->refresh_error || !is_waiting)
        return copy_text(arena, runtime->refresh_error);
    return storage_silence(arena, catalog_storage(view->client), runtime->record.location);
}

static struct table_report report_of(const struct runtime *runtime, struct arena *arena, int64_t now_ms)
{
    struct table_name name = runtime_name(runtime);
    struct table_report report = {
        .catalog = copy_text(arena, runtime->key),
        .name = {copy_text(arena, name.namespace), copy_text(arena, name.table)},
        .record = table_record_copy(arena, &runtime->record),
        .status = status_of(runtime),
        .wait_reason = runtime_wait_reason(runtime, now_ms),
        .refresh_error = refresh_error_of(runtime, arena),
    };
    const struct pause_row *pause = runtime_pause(runtime, now_ms);

    if (pause) {
        struct pause_scope scope = {runtime->catalog->name, (struct runtime *)runtime, NULL};

        report.pause =
            (struct wait_reason){WAIT_REASON_PAUSED, pause->until_ms, copy_text(arena, pause->reason)};
        report.pauses = pauses_find(runtime->catalog->registry, arena, scope);
    }
    report.managed = report.wait_reason.kind != WAIT_REASON_OBSERVED;
    report.wait_reason.detail = copy_text(arena, report.wait_reason.detail);
    return report;
}

struct table_report runtime_report(struct runtime *runtime, struct arena *arena)
{
    pthread_mutex_lock(&runtime->catalog->registry->mutex);
    struct table_report report = report_of(runtime, arena, clock_now_ms());
    pthread_mutex_unlock(&runtime->catalog->registry->mutex);
    return report;
}

static bool name_matches(const char *pattern, struct table_name name)
{
    struct arena arena = {0};
    const char *dotted = table_name_text(&arena, name);
    bool matches = text_equal(pattern, dotted) || text_equal(pattern, name.table) ||
                   fnmatch(pattern, dotted, 0) == 0 || fnmatch(pattern, name.table, 0) == 0;

    arena_release(&arena);
    return matches;
}

/* What is worked out once for a query, before the lock is taken. */
struct selection {
    uint64_t location_hash;
    struct strings words;
    struct buffer *dotted; /* room for one table's name */
};

static struct selection selection_of(struct arena *arena, const struct table_query *query)
{
    const char *location = query->location ? query->location : "";
    char *rest = query->search ? arena_strdup(arena, query->search) : NULL;
    struct selection selection = {.dotted = buffer_in(arena)};
    size_t location_size = strlen(location);

    while (location_size > 0 && location[location_size - 1] == '/')
        location_size--;
    selection.location_hash = location_hash(arena, arena_strndup(arena, location, location_size));
    for (const char *word; (word = strsep(&rest, " "));) {
        if (*word)
            strings_add(arena, &selection.words, word);
    }
    return selection;
}

static bool has_words(const struct runtime *runtime, const struct selection *selection)
{
    struct buffer *dotted = selection->dotted;

    buffer_resize(dotted, 0);
    buffer_add(dotted, runtime->key, runtime->key_size - 1);
    for (size_t i = 0; i < dotted->size; i++) {
        if (dotted->data[i] == 0 || dotted->data[i] == NAMESPACE_SEPARATOR)
            dotted->data[i] = '.';
    }
    for (size_t i = 0; i < selection->words.count; i++) {
        if (!strcasestr(buffer_text(dotted), selection->words.items[i]))
            return false;
    }
    return true;
}

static bool matches(const struct runtime *runtime, const struct table_query *query,
                    const struct selection *selection)
{
    const struct table_record *record = &runtime->record;

    return (!query->catalog || text_equal(query->catalog, runtime->key)) &&
           (!query->status || text_equal(query->status, table_status_names[status_of(runtime)])) &&
           (!query->uuid || (record->uuid && strcasecmp(query->uuid, record->uuid) == 0)) &&
           (!query->location || (record->location && runtime->location_hash == selection->location_hash)) &&
           (selection->words.count == 0 || has_words(runtime, selection)) &&
           (!query->name || name_matches(query->name, runtime_name(runtime)));
}

static uint64_t rank_of(const struct evaluation *evaluation, enum table_order order)
{
    switch (order) {
    case BY_HEALTH:
        return (uint64_t)evaluation_health(evaluation);
    case BY_DATA_FILES:
        return ~(uint64_t)evaluation->data_files;
    case BY_BYTES:
        return ~(uint64_t)evaluation->bytes;
    case BY_NAME:
        break;
    }
    return 0;
}

/* A position is the rank's bytes and then the key. */
struct place {
    uint64_t rank;
    struct bytes key;
    const struct runtime *runtime;
};

static int by_place(const void *left, const void *right)
{
    const struct place *a = left, *b = right;

    return a->rank != b->rank ? (a->rank > b->rank ? 1 : -1) : bytes_compare(a->key, b->key);
}

/* Keeps the first places in a buffer of twice the limit, so that a page costs one pass and no full sort. */
static size_t first_places(struct registry *registry, const struct table_query *query,
                           const struct selection *selection, struct place *places)
{
    struct place after = {0};
    size_t count = 0;
    bool cut = false;

    if (query->after.size > sizeof after.rank) {
        after.rank = bytes_read_le(query->after.data, sizeof after.rank);
        after.key = bytes_of(query->after.data + sizeof after.rank, query->after.size - sizeof after.rank);
    }
    FOR_EACH_RUNTIME(runtime, registry)
    {
        struct place place = {rank_of(&runtime->record.evaluation, query->order),
                              bytes_of(runtime->key, runtime->key_size), runtime};

        if (by_place(&place, &after) <= 0 || (cut && by_place(&place, &places[query->limit - 1]) > 0) ||
            !matches(runtime, query, selection))
            continue;
        places[count++] = place;
        if (count == 2 * query->limit) {
            qsort(places, count, sizeof *places, by_place);
            count = query->limit;
            cut = true;
        }
    }
    qsort(places, count, sizeof *places, by_place);
    return MIN(count, query->limit);
}

struct table_report *registry_list(struct registry *registry, struct arena *arena,
                                   const struct table_query *query, size_t *count)
{
    struct place *places = ARENA_ARRAY(arena, struct place, 2 * query->limit);
    struct table_report *reports = ARENA_ARRAY(arena, struct table_report, query->limit);
    struct selection selection = selection_of(arena, query);
    int64_t now_ms = clock_now_ms();

    pthread_mutex_lock(&registry->mutex);
    *count = query->limit ? first_places(registry, query, &selection, places) : 0;
    for (size_t i = 0; i < *count; i++) {
        struct buffer *position = buffer_in(arena);

        buffer_add_le(position, places[i].rank, sizeof places[i].rank);
        buffer_add(position, places[i].key.data, places[i].key.size);
        reports[i] = report_of(places[i].runtime, arena, now_ms);
        reports[i].position = buffer_bytes(position);
    }
    pthread_mutex_unlock(&registry->mutex);
    return reports;
}

/* A table's figures can be anything that its metadata claims. */
static void add_capped(int64_t *total, int64_t amount)
{
    if (__builtin_add_overflow(*total, amount, total))
        *total = INT64_MAX;
}

struct registry_totals registry_add_up(struct registry *registry)
{
    struct registry_totals totals = {0};

    pthread_mutex_lock(&registry->mutex);
    FOR_EACH_RUNTIME(runtime, registry)
    {
        const struct evaluation *evaluation = &runtime->record.evaluation;
        int band = evaluation_health(evaluation) * HEALTH_BAND_COUNT / 100;

        totals.by_status[status_of(runtime)]++;
        totals.with_problems += evaluation->problems != NULL;
        totals.by_health[CLAMP(band, 0, HEALTH_BAND_COUNT - 1)]++;
        add_capped(&totals.data_files, evaluation->data_files);
        add_capped(&totals.delete_files, evaluation->delete_files);
        add_capped(&totals.bytes, evaluation->bytes);
    }
    pthread_mutex_unlock(&registry->mutex);
    return totals;
}
