#include "formats/parquet/source.h"

#include "formats/parquet/compression.h"

enum status parquet_source_init(struct arena *arena, struct parquet_source *source, const char *path,
                                const struct parquet_footer *footer, const struct parquet_layout *layout,
                                const struct column_match *matches, struct error *err)
{
    int64_t first_row = 0;

    *source = (struct parquet_source){.path = path, .matches = matches};
    source->groups = ARENA_ARRAY(arena, struct source_group, footer->row_group_count);
    for (size_t i = 0; i < footer->row_group_count; i++) {
        const struct parquet_row_group *stored = &footer->row_groups[i];

        if (stored->row_count == 0)
            continue;
        struct parquet_chunk *chunks = ARENA_ARRAY(arena, struct parquet_chunk, layout->column_count);
        struct source_group *group = &source->groups[source->group_count++];

        *group = (struct source_group){source, first_row, stored->row_count, 0, chunks};
        first_row += stored->row_count;
        for (size_t j = 0; j < layout->column_count; j++) {
            if (matches[j].found)
                chunks[j] = stored->chunks[matches[j].leaf];
            else
                chunks[j] = (struct parquet_chunk){.value_count = stored->row_count};
            group->stored_bytes += chunks[j].stored_bytes;
            if (!page_codec_is_known(chunks[j].codec))
                return error_set(err, STATUS_UNSUPPORTED, "it is compressed with codec %d",
                                 (int)chunks[j].codec);
        }
    }
    return STATUS_OK;
}

enum status parquet_source_as_stored(struct arena *arena, struct parquet_source *source, const char *path,
                                     struct parquet_footer *footer, struct parquet_layout *layout,
                                     struct error *err)
{
    *layout = parquet_layout_of(arena, &footer->root);
    struct column_match *matches = ARENA_ARRAY(arena, struct column_match, layout->column_count);

    for (size_t i = 0; i < layout->column_count; i++) {
        const struct parquet_column *column = &layout->columns[i];

        matches[i] = (struct column_match){.found = true,
                                           .leaf = i,
                                           .physical = column->node->physical,
                                           .width = column->width,
                                           .max_definition = column->max_definition};
    }
    return parquet_source_init(arena, source, path, footer, layout, matches, err);
}
