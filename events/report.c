/* Iceberg's metrics reports: ReportMetricsRequest of the REST specification, or the same without
 * "report-type", as CommitReportParser and ScanReportParser write it. Sinter's reporter adds "catalog". */
#include "base/text.h"
#include "events/fields.h"
#include "events/formats.h"

static bool is_commit(const struct json *item)
{
    const struct json *type = json_get(item, "report-type");

    if (type)
        return text_equal(json_text(type), "commit-report");
    return !json_get(item, "filter") && !json_get(item, "projected-field-ids");
}

/* Where a catalog's name is a URI, Iceberg writes "thrift://host:9083/sales.orders". */
static const char *without_catalog_uri(const char *name)
{
    return strstr(name, "://") ? strrchr(name, '/') + 1 : name;
}

enum status report_decode(struct decoder *decoder, const struct json *item, struct error *err)
{
    struct event event = {0};
    const char *name;

    if (!is_commit(item))
        return decoder_ignore(decoder);
    TRY(field_required_name(decoder->arena, item, "table-name", &name, err));
    event.qualified_name = without_catalog_uri(name);
    if (!*event.qualified_name)
        return error_set(err, STATUS_INVALID, "\"table-name\" names a catalog but no table");
    TRY(field_optional_name(decoder->arena, item, "catalog", &event.catalog, err));
    TRY(field_snapshot_id(item, &event.has_snapshot_id, &event.snapshot_id, err));
    return decoder_add(decoder, &event);
}
