#include "catalog-client/backend.h"

#include "base/fault.h"
#include "base/metrics.h"
#include "base/text.h"

static const struct catalog_backend *const backends[] = {&rest_backend, &sql_backend};

static enum status open_with(const struct catalog_backend *backend, const char *name,
                             const struct json *properties, bool create, struct catalog **out,
                             struct error *err)
{
    struct arena arena = {0};
    const struct storage *storage;

    if (storage_open(&arena, properties, &storage, err) != STATUS_OK ||
        backend->open(name, properties, create, out, err) != STATUS_OK) {
        arena_release(&arena);
        return err->status;
    }
    (*out)->storage = storage;
    (*out)->storage_arena = arena;
    return STATUS_OK;
}

enum status catalog_open(const char *name, const struct json *properties, bool create, struct catalog **out,
                         struct error *err)
{
    const char *type = json_get_text(properties, "type");
    const char *uri = json_get_text(properties, "uri");

    if (!uri)
        return error_set(err, STATUS_INVALID,
                         "uri is missing; give one such as sqlite:////var/lib/lake/catalog.db");
    if (!type) /* as PyIceberg infers it */
        type = text_starts_with(uri, "http") ? "rest" : "sql";
    for (size_t i = 0; i < COUNT_OF(backends); i++) {
        if (strcasecmp(type, backends[i]->type) == 0)
            return open_with(backends[i], name, properties, create, out, err);
    }
    return error_set(err, STATUS_INVALID, "type \"%s\" is not supported; only rest and sql are", type);
}

void catalog_close(struct catalog *catalog)
{
    if (!catalog)
        return;
    struct arena arena = catalog->storage_arena;

    catalog->backend->close(catalog);
    arena_release(&arena);
}

const struct storage *catalog_storage(const struct catalog *catalog)
{
    return catalog->storage;
}

struct table_name catalog_normalize(const struct catalog *catalog, struct arena *arena,
                                    struct table_name name)
{
    return catalog->backend->normalize(arena, name);
}

bool catalog_is_down(struct catalog *catalog)
{
    return outage_is_on(&catalog->outage);
}

enum status catalog_probe(struct catalog *catalog, struct error *err)
{
    return catalog->backend->probe(catalog, err);
}

enum status catalog_check(struct catalog *catalog, struct table_name name, struct error *err)
{
    metrics_add(COUNT_CATALOG_CHECKS, 1);
    return catalog->backend->check(catalog, name, err);
}

enum status catalog_load(struct catalog *catalog, struct arena *arena, struct table_name name, uint64_t known,
                         struct table **table, struct error *err)
{
    *table = NULL;
    TRY(fault_point("catalog.load", err));

    enum status status = catalog->backend->load(catalog, arena, name, known, table, err);
    bool has_read_metadata = *table || status == STATUS_CORRUPT;

    metrics_add(has_read_metadata ? COUNT_CATALOG_LOADS : COUNT_CATALOG_CHECKS, 1);
    return status;
}

static enum status send_commit(struct catalog *catalog, struct table_name name, const struct table *base,
                               const struct json *commit, struct error *err)
{
    if (fault_point("catalog.commit", err) != STATUS_OK)
        return error_recast(err, STATUS_OUTCOME_UNKNOWN, "the catalog did not answer");
    TRY(catalog->backend->commit(catalog, name, base, commit, err));
    if (fault_point("catalog.committed", err) != STATUS_OK)
        return error_recast(err, STATUS_OUTCOME_UNKNOWN, "the catalog did not answer");
    return STATUS_OK;
}

enum status catalog_commit(struct catalog *catalog, struct table_name name, const struct table *base,
                           const struct json *commit, struct error *err)
{
    enum status status = send_commit(catalog, name, base, commit, err);

    metrics_add(COUNT_COMMITS_APPLIED, status == STATUS_OK);
    metrics_add(COUNT_COMMITS_CONFLICTED, status == STATUS_CONFLICT);
    metrics_add(COUNT_COMMITS_UNKNOWN, status == STATUS_OUTCOME_UNKNOWN);
    return status;
}

enum status catalog_check_shows_all(struct catalog *catalog, const struct table *table, struct error *err)
{
    const struct catalog_backend *backend = catalog->backend;

    return backend->check_shows_all ? backend->check_shows_all(catalog, table, err) : STATUS_OK;
}

bool hosting_serves(const struct catalog *catalog)
{
    return catalog->backend == &sql_backend;
}

bool catalog_applies_commits_here(const struct catalog *catalog)
{
    return catalog->backend == &sql_backend;
}

enum status catalog_list_namespaces(struct catalog *catalog, struct arena *arena, struct strings *namespaces,
                                    struct error *err)
{
    metrics_add(COUNT_CATALOG_LISTS, 1);
    *namespaces = (struct strings){0};
    return catalog->backend->list_namespaces(catalog, arena, namespaces, err);
}

enum status catalog_list_tables(struct catalog *catalog, struct arena *arena, const char *namespace,
                                const struct table_name *after, size_t limit, struct catalog_page *page,
                                struct error *err)
{
    metrics_add(COUNT_CATALOG_LISTS, 1);
    *page = (struct catalog_page){0};
    return catalog->backend->list_tables(catalog, arena, namespace, after, limit, page, err);
}
