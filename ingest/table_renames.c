/* Telling a renamed table from a copy, where the log has rows for its UUID under another name. */
#include "ingest/metadata_cache.h"

#include "base/text.h"
#include "tables/catalogs.h"

enum status heads_settle_rename(struct wal *wal, struct arena *arena, const struct stream_name *table,
                                const struct stream_name *known, const struct head *namesake,
                                struct error *err)
{
    if (namesake && text_equal(namesake->subject.table->uuid, table->uuid))
        return error_set(err, STATUS_CONFLICT,
                         "%s has the same UUID as %s of catalog %s, which has unflushed rows; post rows to "
                         "only one of them",
                         table_name_text(arena, table->name), table_name_text(arena, known->name),
                         known->catalog);
    wal_rename(wal, table);
    return STATUS_OK;
}

enum status heads_follow_rename(struct heads *heads, struct registry *registry, struct wal *wal,
                                struct arena *arena, const struct stream_name *table, struct error *err)
{
    struct stream_report known = wal_report(wal, arena, table->uuid);
    struct catalog_report catalog;
    const struct head *head = NULL;

    if (known.rows == 0 || stream_name_equal(table, &known.table))
        return STATUS_OK;
    enum status status = catalogs_get(registry, arena, known.table.catalog, &catalog, err);

    if (status == STATUS_OK)
        status = heads_check(heads, arena, catalog.view, known.table.name, &head, err);
    if (status != STATUS_OK && status != STATUS_NOT_FOUND)
        return status;
    return heads_settle_rename(wal, arena, table, &known.table, head, err);
}
