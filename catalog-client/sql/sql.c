/* An SQL catalog holds only the location of each table's metadata. The client applies a commit itself: it
 * writes the next metadata file, and then swaps the location if no other writer has. */
#include "catalog-client/sql/sql.h"
#include "catalog-client/backend.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/map.h"
#include "base/text.h"
#include "formats/iceberg/commit.h"

#include <stdlib.h>

enum {
    MAX_SWAPS = 8,
    MAX_READS = 4
};

struct sql_catalog {
    struct catalog catalog;
    struct sql_rows rows;
};

static const struct sql_rows *rows_of(struct catalog *catalog)
{
    return &CONTAINER_OF(catalog, struct sql_catalog, catalog)->rows;
}

const struct sql_rows *sql_rows_of(struct catalog *catalog)
{
    return catalog->backend == &sql_backend ? rows_of(catalog) : NULL;
}

static void sql_close(struct catalog *catalog)
{
    struct sql_catalog *sql = CONTAINER_OF(catalog, struct sql_catalog, catalog);

    if (sql->rows.link)
        sql->rows.link->driver->close(sql->rows.link);
    free(sql->rows.catalog_name);
    free(sql);
}

static enum status open_link(struct sql_catalog *sql, const struct json *properties, bool create,
                             struct error *err)
{
    static const char prefix[] = "sqlite:///";
    const char *uri = json_get_text(properties, "uri");
    struct arena arena = {0};

    if (text_starts_with(uri, "postgres") || text_starts_with(uri, "jdbc:postgresql:"))
        return postgres_link_open(properties, &sql->catalog.outage, &sql->rows.link, err);
    /* The message leaves the URI out, since it may hold a password. */
    if (!text_starts_with(uri, prefix) || !uri[strlen(prefix)])
        return error_set(
            err, STATUS_INVALID,
            "uri must name an SQLite file, as sqlite:///relative.db or sqlite:////absolute.db, or a "
            "PostgreSQL database, as postgresql://user@host/database");
    const char *path = uri + strlen(prefix);

    /* A configured URI may end in SQLAlchemy's options; the embedded catalog's is a plain path. */
    enum status status = sqlite_link_open(create ? path : arena_strndup(&arena, path, strcspn(path, "?")),
                                          create, &sql->catalog.outage, &sql->rows.link, err);
    arena_release(&arena);
    return status;
}

static enum status sql_open(const char *name, const struct json *properties, bool create,
                            struct catalog **out, struct error *err)
{
    struct sql_catalog *sql = memory_zeroed(sizeof *sql);

    sql->catalog = (struct catalog){.backend = &sql_backend, .outage = OUTAGE_INIT};
    sql->rows.catalog_name = memory_strdup(name);

    enum status status = open_link(sql, properties, create, err);
    if (status == STATUS_OK)
        *out = &sql->catalog;
    else
        sql_close(&sql->catalog);
    return status;
}

/* Namespaces are stored dotted, so a dot always parts two levels. */
static struct table_name sql_normalize(struct arena *arena, struct table_name name)
{
    if (strchr(name.namespace, '.'))
        name.namespace = text_replace(arena, name.namespace, '.', NAMESPACE_SEPARATOR);
    return name;
}

static enum status sql_check(struct catalog *catalog, struct table_name name, struct error *err)
{
    struct arena arena = {0};
    const char *location;
    enum status status = sql_rows_locate(rows_of(catalog), &arena, name, &location, err);

    arena_release(&arena);
    return status;
}

static enum status sql_probe(struct catalog *catalog, struct error *err)
{
    enum status status = sql_check(catalog, (struct table_name){"", ""}, err);

    return status == STATUS_NOT_FOUND ? STATUS_OK : status;
}

static enum status sql_load(struct catalog *catalog, struct arena *arena, struct table_name name,
                            uint64_t known, struct table **table, struct error *err)
{
    const char *failed = NULL;

    /* Writers may delete an old metadata file between the look-up and the read. */
    for (int read = 0; read < MAX_READS; read++) {
        const char *location;

        TRY(sql_rows_locate(rows_of(catalog), arena, name, &location, err));
        /* The row still names the file that could not be read, and `err` still says why. */
        if (text_equal(location, failed))
            return STATUS_CORRUPT;
        if (catalog_version_of(location) == known)
            return STATUS_OK;
        enum status status = table_read(arena, storage_retain(catalog->storage, arena), location, table, err);
        if (status != STATUS_CORRUPT)
            return status;
        failed = location;
    }
    return error_recast(err, STATUS_UNAVAILABLE, "the table keeps changing");
}

static void remove_quietly(const struct table *table, const char *uri)
{
    struct error err;

    if (storage_remove(table->storage, uri, &err) != STATUS_OK)
        log_warning("%s", err.message);
}

/* Honours write.metadata.delete-after-commit.enabled: the files that have just left the metadata log go. */
static void remove_old_metadata(struct arena *arena, const struct table *base, const struct json *metadata)
{
    const struct json *before = json_get(base->json, "metadata-log"),
                      *after = json_get(metadata, "metadata-log");
    struct table next = {.properties = json_get(metadata, "properties")};
    struct map *kept = map_in(arena);

    if (strcasecmp(table_property(&next, "write.metadata.delete-after-commit.enabled", "false"), "true") != 0)
        return;
    for (size_t i = 0; i < json_length(after); i++) {
        const char *uri = json_get_text(json_at(after, i), "metadata-file");
        if (uri)
            map_put(arena, kept, bytes_of_text(storage_canonical(arena, uri)), uri);
    }
    for (size_t i = 0; i < json_length(before); i++) {
        const char *uri = json_get_text(json_at(before, i), "metadata-file");
        if (uri && strstr(uri, ".metadata.json") &&
            !map_get(kept, bytes_of_text(storage_canonical(arena, uri))))
            remove_quietly(base, uri);
    }
}

enum status sql_advance(struct catalog *catalog, struct arena *arena, struct table_name name,
                        const struct table *base, const struct table *placed, const struct json *metadata,
                        const char **uri, struct error *err)
{
    *uri = NULL;
    enum status status = metadata_write(arena, placed, metadata, NULL, uri, err);

    if (status == STATUS_OK)
        status = sql_rows_swap(rows_of(catalog), name, base->metadata_location, *uri, err);
    if (status == STATUS_OK)
        remove_old_metadata(arena, base, metadata);
    else if (status != STATUS_OUTCOME_UNKNOWN && *uri)
        remove_quietly(base, *uri);
    return status;
}

/* Sets *raced where only the swap was lost, so that the commit may still apply to the newer metadata. */
static enum status try_commit(struct catalog *catalog, struct arena *arena, struct table_name name,
                              const struct table *base, const struct json *commit, bool *raced,
                              struct error *err)
{
    struct table *newer = NULL;
    struct json *metadata;
    const char *uri = NULL;

    TRY(sql_load(catalog, arena, name, catalog_version_of(base->metadata_location), &newer, err));
    if (newer)
        base = newer;
    TRY(commit_apply(arena, base, commit, clock_now_ms(), &metadata, err));

    enum status status = sql_advance(catalog, arena, name, base, base, metadata, &uri, err);

    *raced = status == STATUS_CONFLICT;
    return status;
}

static enum status sql_commit(struct catalog *catalog, struct table_name name, const struct table *base,
                              const struct json *commit, struct error *err)
{
    /* A commit that has begun is not broken off. */
    struct storage storage = storage_with_cancel(base->storage, NULL);
    struct table table = *base;
    enum status status = STATUS_CONFLICT;
    bool raced = true;

    table.storage = &storage;
    for (int swap = 0; raced && swap < MAX_SWAPS; swap++) {
        struct arena arena = {0};

        raced = false;
        status = try_commit(catalog, &arena, name, &table, commit, &raced, err);
        arena_release(&arena);
    }
    return status;
}

/* A namespace exists as soon as a row names it or one inside it. */
static enum status sql_list_namespaces(struct catalog *catalog, struct arena *arena,
                                       struct strings *namespaces, struct error *err)
{
    struct strings named = {0};
    struct map *seen = map_in(arena);

    TRY(sql_rows_namespaces(rows_of(catalog), arena, &named, err));
    for (size_t i = 0; i < named.count; i++) {
        const char *levels = text_replace(arena, named.items[i], '.', NAMESPACE_SEPARATOR);

        for (size_t end = 1; levels[end - 1]; end++) {
            bool ends_level = !levels[end] || levels[end] == NAMESPACE_SEPARATOR;

            if (!ends_level || map_get(seen, bytes_of(levels, end)))
                continue;
            map_put(arena, seen, bytes_of(levels, end), levels);
            strings_add(arena, namespaces, arena_strndup(arena, levels, end));
        }
    }
    strings_sort(namespaces);
    return STATUS_OK;
}

static enum status sql_list_tables(struct catalog *catalog, struct arena *arena, const char *namespace,
                                   const struct table_name *after, size_t limit, struct catalog_page *page,
                                   struct error *err)
{
    return sql_rows_tables(rows_of(catalog), arena, namespace, after, limit, page, err);
}

const struct catalog_backend sql_backend = {
    .type = "sql",
    .open = sql_open,
    .close = sql_close,
    .normalize = sql_normalize,
    .probe = sql_probe,
    .check = sql_check,
    .load = sql_load,
    .commit = sql_commit,
    .list_namespaces = sql_list_namespaces,
    .list_tables = sql_list_tables,
};
