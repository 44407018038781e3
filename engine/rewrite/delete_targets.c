/* Which data files some position-delete files are for, where their manifests do not say. */
#include "engine/rewrite/rewrite.h"

#include "engine/duckdb/instance.h"

struct targets {
    struct arena *arena;
    struct map *paths;
};

static void take_paths(void *context, duckdb_data_chunk chunk)
{
    const struct targets *targets = context;

    for (size_t row = 0, rows = duckdb_data_chunk_get_size(chunk); row < rows; row++) {
        struct bytes path = duck_string_at(duckdb_data_chunk_get_vector(chunk, 0), row);
        const char *canonical =
            storage_canonical(targets->arena, arena_strndup(targets->arena, path.data, path.size));

        map_put(targets->arena, targets->paths, bytes_of_text(canonical), canonical);
    }
}

enum status engine_delete_targets(struct engine *engine, struct arena *arena, const struct table *table,
                                  const struct delete_set *deletes, struct map **paths, struct error *err)
{
    struct columns columns = columns_of(arena, position_delete_schema(arena), NAMES_FOR_FILES);
    struct planned_file *files = ARENA_ARRAY(arena, struct planned_file, deletes->count);
    struct readable_copies copies = {
        .arena = arena, .folder = engine->options.folder, .cancel = engine->options.cancel};
    struct scan_input input = {.columns = &columns,
                               .table = table,
                               .files = files,
                               .count = deletes->count,
                               .folder = engine->options.folder,
                               .copies = &copies,
                               .cancel = engine->options.cancel};
    struct scan scan;

    for (size_t i = 0; i < deletes->count; i++)
        files[i] = deletes->items[i]->file;
    TRY(scan_open(&scan, &input, err));
    TRY(engine_start_duck(engine, err));
    *paths = map_in(arena);
    return duck_visit(engine->duck,
                      arena_printf(arena, "SELECT DISTINCT file_path FROM (%s) WHERE file_path IS NOT NULL",
                                   scan_sql(&scan, 0, scan.row_count)),
                      take_paths, &(struct targets){arena, *paths}, err);
}
