/* Telling a renamed table from a copy, where the log has rows for its UUID under another name. */
#include "ingest/metadata_cache.h"

#include "base/text.h"
#include "tables/catalogs.h"

enum status metadata_cache_decide_rename(struct wal *wal, struct arena *arena,
                                         const struct stream_name *table, const struct stream_name *known,
                                         const struct cached_metadata *known_metadata, struct error *err)
{
    if (known_metadata && text_equal(known_metadata->configured.table->uuid, table->uuid))
        return error_set(err, STATUS_CONFLICT,
                         "%s has the same UUID as %s of catalog %s, which has unflushed rows; post rows to "
                         "only one of them",
                         table_name_text(arena, table->name), table_name_text(arena, known->name),
                         known->catalog);
    wal_rename(wal, table);
    return STATUS_OK;
}

enum status metadata_cache_follow_rename(struct metadata_cache *cache, struct registry *registry,
                                         struct wal *wal, struct arena *arena,
                                         const struct stream_name *table, struct error *err)
{
    struct stream_report known = wal_report(wal, arena, table->uuid);
    struct catalog_report catalog;
    const struct cached_metadata *metadata = NULL;

    if (known.rows == 0 || stream_name_equal(table, &known.table))
        return STATUS_OK;
    enum status status = catalogs_get(registry, arena, known.table.catalog, &catalog, err);

    if (status == STATUS_OK)
        status = metadata_cache_check(cache, arena, catalog.view, known.table.name, &metadata, err);
    if (status != STATUS_OK && status != STATUS_NOT_FOUND)
        return status;
    return metadata_cache_decide_rename(wal, arena, table, &known.table, metadata, err);
}
