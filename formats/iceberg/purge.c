#include "formats/iceberg/purge.h"

#include "formats/iceberg/locations.h"

#include <strings.h>

struct purge {
    const struct table *table;
    uri_visitor *visit;
    void *context;
};

static enum status visit_if_inside(void *context, const char *uri, int64_t size_bytes, struct error *err)
{
    const struct purge *purge = context;

    if (!location_is_inside(uri, purge->table->location))
        return STATUS_OK;
    return purge->visit(purge->context, uri, size_bytes, err);
}

static enum status list_reached(struct arena *arena, const struct table *table, uri_visitor *visit,
                                void *context, struct error *err)
{
    bool owns_data = strcasecmp(table_property(table, "gc.enabled", "true"), "true") == 0;
    struct reach *reach = reach_excluding(arena, reach_in(arena, NULL));
    struct reach_mark start = {0};

    TRY(reach_add(reach, table, NULL, err));
    if (owns_data)
        TRY(reach_visit(reach, table, start, reach_end(reach), visit, context, err));
    else
        TRY(reach_visit_manifests(reach, start, reach_end(reach), visit, context, err));
    TRY(reach_statistics(table, NULL, true, visit, context, err));
    TRY(reach_metadata_log(table, visit, context, err));
    return visit(context, table->metadata_location, 0, err);
}

enum status purge_list_reached(const struct table *table, uri_visitor *visit, void *context,
                               struct error *err)
{
    struct arena arena = {0};

    if (table->format_version > NEWEST_PARSED_VERSION)
        return error_set(err, STATUS_UNSUPPORTED, "Sinter cannot read format version %d",
                         table->format_version);
    enum status status = list_reached(&arena, table, visit, context, err);

    arena_release(&arena);
    return status;
}

enum status purge_list_files(const struct table *table, uri_visitor *visit, void *context, struct error *err)
{
    return purge_list_reached(table, visit_if_inside, &(struct purge){table, visit, context}, err);
}
