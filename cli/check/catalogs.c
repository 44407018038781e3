/* Tries one catalog: lists it, compares that with its patterns, and uses the storage of a few of its tables.
 */
#include "cli/check/findings.h"

#include "base/reservation.h"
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

struct catalog_check {
    struct findings *findings;
    struct arena *arena;
    const struct catalog_view *view;
    const char *topic;
    long long tables, managed;
    const struct json *patterns; /* of `manage` */
    bool *matched;

    /* The first table of each namespace: observed ones at index 0, and managed ones at 1. */
    struct table_name samples[2][MAX_SAMPLES];
    size_t sample_counts[2];
    const char *failure; /* of the namespaces that could not be listed, or NULL */
};

static void count_table(struct catalog_check *check, struct table_name name)
{
    const char *text = table_name_text(check->arena, name);
    bool managed = catalog_view_manages(check->view, name);
    struct table_name *samples = check->samples[managed];
    size_t *count = &check->sample_counts[managed];

    check->tables++;
    check->managed += managed;
    for (size_t i = 0; i < json_length(check->patterns); i++)
        check->matched[i] |= fnmatch(json_text(json_at(check->patterns, i)), text, 0) == 0;
    bool is_new_namespace = *count == 0 || !text_equal(samples[*count - 1].namespace, name.namespace);

    if (*count < MAX_SAMPLES && is_new_namespace)
        samples[(*count)++] = name;
}

static enum status count_tables(struct catalog_check *check, struct error *err)
{
    struct catalog_page page;

    for (const struct table_name *after = NULL;; after = &page.entries[page.count - 1].name) {
        TRY(catalog_list_tables(check->view->client, check->arena, NULL, after, PAGE_TABLES, &page, err));
        for (size_t i = 0; i < page.count; i++)
            count_table(check, page.entries[i].name);
        if (page.failure)
            check->failure = page.failure;
        if (page.count != PAGE_TABLES)
            return STATUS_OK;
    }
}

static bool is_rest(const struct catalog_check *check)
{
    return !catalog_applies_commits_here(check->view->client);
}

static void judge_patterns(struct catalog_check *check)
{
    struct findings *findings = check->findings;

    if (check->tables == 0 && check->view->origin != ORIGIN_EMBEDDED) {
        finding_warn(findings, check->topic, "it lists no table",
                     is_rest(check) ? "Check its warehouse, and that Sinter may list its namespaces."
                                    : "An SQL catalog must have the name that its writers use.");
        return;
    }
    if (json_length(check->patterns) == 0 && !check->view->observe && check->view->origin != ORIGIN_EMBEDDED)
        finding_warn(findings, check->topic, "no table is managed, so none is compacted",
                     "Name tables in its manage, such as [\"sales.*\"].");
    for (size_t i = 0; i < json_length(check->patterns); i++) {
        if (!check->matched[i])
            finding_warn(
                findings, check->topic,
                arena_printf(check->arena, "the pattern %s of manage matches no table",
                             json_text(json_at(check->patterns, i))),
                "A pattern is for namespace.table, without the catalog's name, and letter case matters.");
    }
}

static enum status check_writable(struct arena *arena, const struct storage *storage, const char *folder,
                                  struct error *err)
{
    if (storage_is_remote(folder))
        return check_bucket(arena, storage, folder, false, err);
    return check_folder(arena, storage_canonical(arena, folder), err);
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
            return error_set_cause(err, STATUS_UNSUPPORTED, CAUSE_NO_STORAGE_BACKEND,
                                   "%s: " STORAGE_NO_BACKEND, folders[i]);
        if (managed)
            TRY(check_writable(arena, table->storage, folders[i], err));
    }
    return STATUS_OK;
}

static const char *fix_for(const struct error *err)
{
    if (err->status == STATUS_UNSUPPORTED)
        return "Sinter leaves such a table alone.";
    if (reservation_was_refused(err))
        return NULL; /* the message says what to do */
    if (err->cause == CAUSE_DAMAGED_METADATA)
        return "Restore that file, or register the table again from an earlier metadata file.";
    return err->cause == CAUSE_OBJECT_STORE ? S3_FIX : LOCAL_FIX;
}

static void judge_properties(struct catalog_check *check, struct arena *arena, const char *topic,
                             const struct table *table)
{
    struct property_problems problems = configured_table_of(arena, table, &check->view->layers).problems;

    for (size_t i = 0; i < problems.count; i++)
        finding_warn(check->findings, topic, problem_explain(arena, &problems.items[i]),
                     "Correct or remove the property.");
}

/* False after a failure that the next table would most likely repeat, and as slowly. */
static bool try_table(struct catalog_check *check, struct table_name name, bool managed)
{
    struct arena arena = {0};
    const char *topic = arena_printf(&arena, "table %s.%s", check->view->name, table_name_text(&arena, name));
    struct table *table;
    struct error err;
    enum status status = catalog_load(check->view->client, &arena, name, NO_VERSION, &table, &err);

    if (status == STATUS_OK && !table->location)
        status = error_set(&err, STATUS_UNSUPPORTED, "its format version is %d", table->format_version);
    if (status == STATUS_OK) {
        judge_properties(check, &arena, topic, table);
        status = use_storage(&arena, table, managed, &err);
    }
    if (status == STATUS_OK)
        finding_ok(check->findings, topic, "%s can be %s", table->location,
                   managed ? "read and written" : "read");
    else if (status == STATUS_UNSUPPORTED && !managed)
        finding_warn(check->findings, topic, err.message, fix_for(&err));
    else
        finding_fail(check->findings, topic, err.message, fix_for(&err));
    arena_release(&arena);
    return status != STATUS_UNAVAILABLE;
}

/* Where tables that are created through Sinter go. A REST catalog's warehouse is only a name. */
static void try_warehouse(struct catalog_check *check)
{
    const char *warehouse = json_get_text(check->view->properties, "warehouse");
    struct error err;

    if (!warehouse || is_rest(check) || !storage_supports(warehouse))
        return;
    bool may_manage_tables = json_length(check->patterns) > 0 || check->view->origin == ORIGIN_EMBEDDED;

    if (check->view->observe || !may_manage_tables)
        return;
    if (check_writable(check->arena, catalog_storage(check->view->client), warehouse, &err) == STATUS_OK)
        finding_ok(check->findings, check->topic, "its warehouse %s can be written", warehouse);
    else
        finding_fail(check->findings, check->topic, err.message,
                     storage_is_remote(warehouse) ? S3_FIX : LOCAL_FIX);
}

/* The managed tables come first, and MAX_SAMPLES are tried in all. */
static void try_samples(struct catalog_check *check)
{
    int tried = 0;

    for (int managed = 1; managed >= 0; managed--) {
        for (size_t i = 0; i < check->sample_counts[managed]; i++) {
            if (!try_table(check, check->samples[managed][i], managed) || ++tried == MAX_SAMPLES)
                return;
        }
    }
}

static const char *fix_for_listing(const struct catalog_check *check)
{
    if (is_rest(check))
        return "Check its uri, which ends before /v1, its warehouse and its credentials.";
    return "Check its uri, and that this database has Iceberg's catalog tables.";
}

void check_catalog(struct findings *findings, const struct catalog_view *view)
{
    struct arena arena = {0};
    struct catalog_check check = {.findings = findings,
                                  .arena = &arena,
                                  .view = view,
                                  .topic = arena_printf(&arena, "catalog %s", view->name),
                                  .patterns = json_get(view->properties, "manage")};
    struct error err;

    check.matched = ARENA_ARRAY(&arena, bool, json_length(check.patterns) + 1);
    if (count_tables(&check, &err) != STATUS_OK) {
        finding_fail(findings, check.topic, err.message, fix_for_listing(&check));
    } else {
        finding_ok(findings, check.topic, "%lld table%s, %lld managed", check.tables,
                   text_plural(check.tables), check.managed);
        if (check.failure)
            finding_fail(findings, check.topic, check.failure,
                         "Mend it in the catalog. Until then its tables are not discovered, and no orphans "
                         "are removed.");
        else
            judge_patterns(&check);
        if (check.managed == 0)
            try_warehouse(&check);
        try_samples(&check);
    }
    arena_release(&arena);
}
