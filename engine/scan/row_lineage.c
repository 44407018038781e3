#include "engine/scan/row_lineage.h"

static const struct field columns[] = {
    {.id = ID_ROW_ID, .name = "_row_id", .full_name = "_row_id", .type = {.kind = TYPE_LONG, .name = "long"}},
    {.id = ID_LAST_UPDATED_SEQUENCE_NUMBER,
     .name = "_last_updated_sequence_number",
     .full_name = "_last_updated_sequence_number",
     .type = {.kind = TYPE_LONG, .name = "long"}},
};

const struct schema *lineage_schema(struct arena *arena, const struct schema *schema)
{
    struct schema *wider = ARENA_NEW(arena, struct schema);

    *wider = *schema;
    wider->root.fields =
        memcpy(ARENA_ARRAY(arena, struct field, schema->root.field_count + COUNT_OF(columns)),
               schema->root.fields, schema->root.field_count * sizeof(struct field));
    wider->all = memcpy(ARENA_ARRAY(arena, const struct field *, schema->all_count + COUNT_OF(columns)),
                        schema->all, schema->all_count * sizeof(struct field *));
    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        wider->root.fields[wider->root.field_count++] = columns[i];
        wider->all[wider->all_count++] = &columns[i];
    }
    return wider;
}

void lineage_add_modes(struct arena *arena, const struct schema *schema, struct write_options *options)
{
    options->modes = memcpy(ARENA_ARRAY(arena, struct metrics_mode, schema->all_count + COUNT_OF(columns)),
                            options->modes, schema->all_count * sizeof(struct metrics_mode));
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        options->modes[schema->all_count + i] = (struct metrics_mode){METRICS_BOUNDS, SIZE_MAX};
}
