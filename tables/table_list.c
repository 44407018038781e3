/* One page of the known tables. The tables are not kept in order, so each page takes a pass over all of them.
 *
 * Matching a name against a pattern is slow. So the keys of a slice are copied under the registry's lock, and
 * are matched and sorted without it. The tables that end up on the page are then looked up again. */
#include "tables/reports.h"

#include "base/clock.h"
#include "base/text.h"
#include "tables/runtime.h"

#include <fnmatch.h>
#include <stdlib.h>

const char *const table_order_names[] = {
    [BY_NAME] = "name", [BY_HEALTH] = "health", [BY_DATA_FILES] = "data-files", [BY_BYTES] = "bytes", NULL};

/* Where a table is in the order. Callers get it as the rank's bytes and then the key. */
struct position {
    uint64_t rank;
    struct bytes key;
};

struct search {
    struct registry *registry;
    const struct table_query *query;
    uint64_t location_hash;
    struct strings words;
    struct buffer *dotted; /* room for one table's name */

    /* One pass finds the first `wanted` positions that follow `after`. It collects twice as many before it
     * sorts them and discards the second half, so there is never a full sort. */
    struct position after;
    size_t wanted;
    struct position *found; /* their keys are on the heap */
    size_t found_count;
    bool is_full; /* nothing beyond found[wanted - 1] can be on the page */
};

static struct search search_of(struct registry *registry, struct arena *arena,
                               const struct table_query *query)
{
    const char *location = query->location ? query->location : "";
    char *rest = query->search ? arena_strdup(arena, query->search) : NULL;
    struct search search = {.registry = registry,
                            .query = query,
                            .dotted = buffer_in(arena),
                            .found = ARENA_ARRAY(arena, struct position, 2 * query->limit)};
    size_t location_size = strlen(location), rank_size = sizeof search.after.rank;

    while (location_size > 0 && location[location_size - 1] == '/')
        location_size--;
    search.location_hash = location_hash(arena, arena_strndup(arena, location, location_size));
    for (const char *word; (word = strsep(&rest, " "));) {
        if (*word)
            strings_add(arena, &search.words, word);
    }
    if (query->after.size > rank_size) {
        search.after.rank = bytes_read_le(query->after.data, sizeof search.after.rank);
        search.after.key = bytes_of(query->after.data + rank_size, query->after.size - rank_size);
    }
    return search;
}

static bool matches_pattern(const char *pattern, struct table_name name)
{
    struct arena arena = {0};
    const char *dotted = table_name_text(&arena, name);
    bool is_equal = text_equal(pattern, dotted) || text_equal(pattern, name.table);
    bool matches = is_equal || fnmatch(pattern, dotted, 0) == 0 || fnmatch(pattern, name.table, 0) == 0;

    arena_release(&arena);
    return matches;
}

static bool has_words(const struct search *search, struct bytes key)
{
    struct buffer *dotted = search->dotted;

    buffer_resize(dotted, 0);
    buffer_add(dotted, key.data, key.size - 1);
    for (size_t i = 0; i < dotted->size; i++) {
        if (dotted->data[i] == 0 || dotted->data[i] == NAMESPACE_SEPARATOR)
            dotted->data[i] = '.';
    }
    for (size_t i = 0; i < search->words.count; i++) {
        if (!strcasestr(buffer_text(dotted), search->words.items[i]))
            return false;
    }
    return true;
}

static bool matches_name(const struct search *search, struct bytes key)
{
    const char *pattern = search->query->name;

    if (search->words.count > 0 && !has_words(search, key))
        return false;
    return !pattern || matches_pattern(pattern, runtime_key_name((const char *)key.data));
}

/* The conditions that are cheap. Needs the lock. */
static bool matches_state(const struct search *search, const struct runtime *runtime)
{
    const struct table_query *query = search->query;
    const struct table_record *record = &runtime->record;

    if (query->catalog && !text_equal(query->catalog, runtime->key))
        return false;
    if (query->status && !text_equal(query->status, table_status_names[runtime_status(runtime)]))
        return false;
    if (query->uuid && (!record->uuid || strcasecmp(query->uuid, record->uuid) != 0))
        return false;
    return !query->location || (record->location && runtime->location_hash == search->location_hash);
}

/* Low ranks come first, so the figures that sort from the largest are inverted. */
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

static int compare_positions(const void *left, const void *right)
{
    const struct position *a = left, *b = right;

    return a->rank != b->rank ? COMPARE(a->rank, b->rank) : bytes_compare(a->key, b->key);
}

static bool may_be_on_page(const struct search *search, const struct position *position)
{
    if (compare_positions(position, &search->after) <= 0)
        return false;
    return !search->is_full || compare_positions(position, &search->found[search->wanted - 1]) < 0;
}

static void keep_first(struct search *search, size_t count)
{
    qsort(search->found, search->found_count, sizeof *search->found, compare_positions);
    while (search->found_count > count)
        free((void *)search->found[--search->found_count].key.data);
}

static void add_found(struct search *search, struct position position)
{
    position.key.data = memcpy(memory_zeroed(position.key.size), position.key.data, position.key.size);
    search->found[search->found_count++] = position;
    if (search->found_count == 2 * search->wanted) {
        keep_first(search, search->wanted);
        search->is_full = true;
    }
}

/* Needs the lock, and releases it meanwhile. False after the last slice. */
static bool search_slice(struct search *search, struct runtime_scan *scan)
{
    struct position candidates[TABLES_PER_SLICE];
    const struct runtime *runtime = NULL;
    struct arena keys = {0};
    size_t count = 0;

    for (size_t i = 0; i < TABLES_PER_SLICE && (runtime = runtime_scan_next(scan)); i++) {
        struct position position = {rank_of(&runtime->record.evaluation, search->query->order),
                                    bytes_of(runtime->key, runtime->key_size)};

        if (may_be_on_page(search, &position) && matches_state(search, runtime))
            candidates[count++] = (struct position){position.rank, arena_copy(&keys, position.key)};
    }
    bool has_more = runtime != NULL;

    registry_unlock(search->registry);
    for (size_t i = 0; i < count; i++) {
        if (may_be_on_page(search, &candidates[i]) && matches_name(search, candidates[i].key))
            add_found(search, candidates[i]);
    }
    arena_release(&keys);
    registry_lock(search->registry);
    return has_more;
}

static void find_positions(struct search *search, size_t wanted)
{
    struct runtime_scan scan;

    search->wanted = wanted;
    search->is_full = false;
    registry_lock(search->registry);
    runtime_scan_begin(&scan, search->registry);
    while (search_slice(search, &scan))
        continue;
    runtime_scan_end(&scan);
    registry_unlock(search->registry);
    keep_first(search, wanted);
}

/* Leaves out the tables that have gone or have stopped matching since they were found. Returns how many
 * reports it has made, and moves `after` past all that were found. */
static size_t report_found(struct search *search, struct arena *arena, struct table_report *reports)
{
    int64_t now_ms = clock_now_ms();
    size_t count = 0;

    registry_lock(search->registry);
    for (size_t i = 0; i < search->found_count; i++) {
        struct position found = {search->found[i].rank, arena_copy(arena, search->found[i].key)};
        const struct runtime *runtime =
            MAP_FIND(&search->registry->by_name, found.key, struct runtime, by_name);

        search->after = found;
        if (!runtime || !matches_state(search, runtime))
            continue;
        struct buffer *position = buffer_in(arena);

        buffer_add_le(position, found.rank, sizeof found.rank);
        buffer_add(position, found.key.data, found.key.size);
        reports[count] = runtime_report_locked(runtime, arena, now_ms);
        reports[count++].position = buffer_bytes(position);
    }
    registry_unlock(search->registry);
    keep_first(search, 0);
    return count;
}

struct table_report *registry_list(struct registry *registry, struct arena *arena,
                                   const struct table_query *query, size_t *count)
{
    struct table_report *reports = ARENA_ARRAY(arena, struct table_report, query->limit);
    struct search search = search_of(registry, arena, query);
    bool has_more = true;

    /* A short page tells the caller that it is the last, so another pass makes up for tables that were left
     * out. */
    for (*count = 0; has_more && *count < query->limit;) {
        find_positions(&search, query->limit - *count);
        has_more = search.found_count == search.wanted;
        *count += report_found(&search, arena, reports + *count);
    }
    return reports;
}
