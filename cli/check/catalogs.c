/* Tries one catalog: lists it, compares that with its patterns, and uses the storage of a few of its tables.
 */
#include "cli/check/findings.h"

#include "base/text.h"
#include "evaluator/problems.h"
#include "formats/iceberg/locations.h"

#include <fnmatch.h>

#define S3_FIX                                                                                               \
    "Check the catalog's s3.endpoint, s3.region and keys. Sinter needs s3:ListBucket and s3:GetObject, and " \
    "for managed tables s3:PutObject and s3:DeleteObject."
#define LOCAL_FIX "Mount the table's folder here, and give Sinter's user access to it."

enum {
    PAGE_TABLES = 5000,
    MAX_SAMPLES = 10,
};

struct census {
    struct findings *findings;
    struct arena *arena;
    const struct catalog_view *view;
    const char *configured;
    long long tables, managed;
    const struct json *patterns; /* of `manage` */
    bool *matched;

    /* The first table of each namespace, for the managed and the observed ones. */
    struct table_name samples[2][MAX_SAMPLES];
    size_t sample_counts[2];
    const char *failure; /* of the namespaces that could not be listed, or NULL */
};

static void count_table(struct census *census, struct table_name name)
{
    const char *text = table_name_text(census->arena, name);
    bool managed = catalog_view_manages(census->view, name);
    struct table_name *samples = census->samples[managed];
    size_t *count = &census->sample_counts[managed];

    census->tables++;
    census->managed += managed;
    for (size_t i = 0; i < json_length(census->patterns); i++)
        census->matched[i] |= fnmatch(json_text(json_at(census->patterns, i)), text, 0) == 0;
    if (*count < MAX_SAMPLES && (*count == 0 || !text_equal(samples[*count - 1].namespace, name.namespace)))
        samples[(*count)++] = name;
}

static enum status count_tables(struct census *census, struct error *err)
{
    struct catalog_page page;

    for (const struct table_name *after = NULL;; after = &page.entries[page.count - 1].name) {
        TRY(catalog_list_tables(census->view->client, census->arena, NULL, after, PAGE_TABLES, &page, err));
        for (size_t i = 0; i < page.count; i++)
            count_table(census, page.entries[i].name);
        if (page.failure)
            census->failure = page.failure;
        if (page.count != PAGE_TABLES)
            return STATUS_OK;
    }
}

static bool is_rest(const struct census *census)
{
    return !catalog_applies_commits_here(census->view->client);
}

static void judge_patterns(struct census *census)
{
    struct findings *findings = census->findings;

    if (census->tables == 0 && census->view->origin != ORIGIN_EMBEDDED) {
        finding_warn(findings, census->configured, "it lists no table",
                     is_rest(census) ? "Check its warehouse, and that Sinter may list its namespaces."
                                     : "An SQL catalog must have the name that its writers use.");
        return;
    }
    if (json_length(census->patterns) == 0 && !census->view->observe &&
        census->view->origin != ORIGIN_EMBEDDED)
        finding_warn(findings, census->configured, "no table is managed, so none is compacted",
                     "Name tables in its manage, such as [\"sales.*\"].");
    for (size_t i = 0; i < json_length(census->patterns); i++) {
        if (!census->matched[i])
            finding_warn(
                findings, census->configured,
                arena_printf(census->arena, "the pattern %s of manage matches no table",
                             json_text(json_at(census->patterns, i))),
                "A pattern is for namespace.table, without the catalog's name, and letter case matters.");
    }
}

static enum status use_storage(struct arena *arena, const struct table *table, bool managed,
                               struct error *err)
{
    const char *manifest_list = table->current ? json_get_text(table->current->json, "manifest-list") : NULL;
    const char *folders[] = {location_of_data_folder(arena, table), location_of_metadata(arena, table, "")};
    struct bytes content;

    if (manifest_list)
        TRY(storage_read(table->storage, arena, manifest_list, MAX_METADATA_BYTES, &content, err));
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        if (!storage_supports(folders[i]))
            return error_set(err, STATUS_UNSUPPORTED, "%s: " STORAGE_NO_BACKEND, folders[i]);
        if (managed)
            TRY(storage_is_remote(folders[i])
                    ? check_bucket(arena, table->storage, folders[i], false, err)
                    : check_folder(arena, storage_canonical(arena, folders[i]), err));
    }
    return STATUS_OK;
}

static const char *fix_for(const struct error *err)
{
    if (err->status == STATUS_UNSUPPORTED)
        return "Sinter leaves such a table alone.";
    return strstr(err->message, "s3://") || strstr(err->message, "s3a://") || strstr(err->message, "s3n://")
               ? S3_FIX
               : LOCAL_FIX;
}

static void judge_properties(struct census *census, struct arena *arena, const char *configured,
                             const struct table *table)
{
    struct property_problems problems = configured_table_of(arena, table, &census->view->layers).problems;

    for (size_t i = 0; i < problems.count; i++)
        finding_warn(census->findings, configured, problem_explain(arena, &problems.items[i]),
                     "Correct or remove the property.");
}

/* False after a failure that the next table would most likely repeat, and as slowly. */
static bool try_table(struct census *census, struct table_name name, bool managed)
{
    struct arena arena = {0};
    const char *configured =
        arena_printf(&arena, "table %s.%s", census->view->name, table_name_text(&arena, name));
    struct table *table;
    struct error err;
    enum status status = catalog_load(census->view->client, &arena, name, NO_VERSION, &table, &err);

    if (status == STATUS_OK && !table->location)
        status = error_set(&err, STATUS_UNSUPPORTED, "its format version is %d", table->format_version);
    if (status == STATUS_OK) {
        judge_properties(census, &arena, configured, table);
        status = use_storage(&arena, table, managed, &err);
    }
    if (status == STATUS_OK)
        finding_ok(census->findings, configured, "%s can be %s", table->location,
                   managed ? "read and written" : "read");
    else if (status == STATUS_UNSUPPORTED && !managed)
        finding_warn(census->findings, configured, err.message, fix_for(&err));
    else
        finding_fail(census->findings, configured, err.message, fix_for(&err));
    arena_release(&arena);
    return status != STATUS_UNAVAILABLE;
}

/* Where tables that are created through Sinter go. A REST catalog's warehouse is only a name. */
static void try_warehouse(struct census *census)
{
    const char *warehouse = json_get_text(census->view->properties, "warehouse");
    struct error err;

    if (!warehouse || is_rest(census) || census->view->observe || !storage_supports(warehouse) ||
        (json_length(census->patterns) == 0 && census->view->origin != ORIGIN_EMBEDDED))
        return;
    bool remote = storage_is_remote(warehouse);

    if ((remote
             ? check_bucket(census->arena, catalog_storage(census->view->client), warehouse, false, &err)
             : check_folder(census->arena, storage_canonical(census->arena, warehouse), &err)) == STATUS_OK)
        finding_ok(census->findings, census->configured, "its warehouse %s can be written", warehouse);
    else
        finding_fail(census->findings, census->configured, err.message, remote ? S3_FIX : LOCAL_FIX);
}

void check_catalog(struct findings *findings, const struct catalog_view *view)
{
    struct arena arena = {0};
    struct census census = {.findings = findings,
                            .arena = &arena,
                            .view = view,
                            .configured = arena_printf(&arena, "catalog %s", view->name),
                            .patterns = json_get(view->properties, "manage")};
    struct error err;

    census.matched = ARENA_ARRAY(&arena, bool, json_length(census.patterns) + 1);
    if (count_tables(&census, &err) != STATUS_OK) {
        finding_fail(findings, census.configured, err.message,
                     is_rest(&census)
                         ? "Check its uri, which ends before /v1, its warehouse and its credentials."
                         : "Check its uri, and that this database has Iceberg's catalog tables.");
    } else {
        finding_ok(findings, census.configured, "%lld table%s, %lld managed", census.tables,
                   text_plural(census.tables), census.managed);
        if (census.failure)
            finding_fail(findings, census.configured, census.failure,
                         "Mend it in the catalog. Until then its tables are not discovered, and no orphans "
                         "are removed.");
        else
            judge_patterns(&census);
        if (census.managed == 0)
            try_warehouse(&census);
        for (int managed = 1, left = MAX_SAMPLES; managed >= 0; managed--) {
            for (size_t i = 0; left > 0 && i < census.sample_counts[managed]; i++)
                left = try_table(&census, census.samples[managed][i], managed) ? left - 1 : 0;
        }
    }
    arena_release(&arena);
}
