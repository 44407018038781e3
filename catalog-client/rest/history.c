#include "catalog-client/rest/history.h"

#include "catalog-client/rest/nessie.h"

#define CANNOT_TELL "so Sinter cannot tell which files are unused"

/* The catalog's reply is its own account of the metadata file, and may leave things out. */
static enum status compare_with_file(const struct rest_client *client, struct arena *arena,
                                     const struct table *shown, struct error *err)
{
    struct table *stored;
    enum status status = table_read(arena, shown->storage, shown->metadata_location, &stored, err);

    /* Some catalogs keep the metadata in a database alone. */
    if (status == STATUS_CORRUPT || status == STATUS_UNSUPPORTED)
        return STATUS_OK;
    TRY(status);
    for (size_t i = 0; i < stored->snapshot_count; i++) {
        if (!table_snapshot(shown, stored->snapshots[i].id))
            return error_set(err, STATUS_UNSUPPORTED,
                             "catalog %s hides the snapshot %lld, which %s has, " CANNOT_TELL, client->name,
                             (long long)stored->snapshots[i].id, shown->metadata_location);
    }
    for (struct json_member ref = {0}; json_next(json_get(stored->json, "refs"), &ref);) {
        if (table_ref_id(shown, ref.key) != table_ref_id(stored, ref.key))
            return error_set(err, STATUS_UNSUPPORTED,
                             "catalog %s hides the branch or tag %s, which %s has, " CANNOT_TELL,
                             client->name, ref.key, shown->metadata_location);
    }
    return STATUS_OK;
}

enum status rest_check_shows_all(struct catalog *catalog, const struct table *table, struct error *err)
{
    struct rest_client *client = rest_client_of(catalog);
    const struct rest_config *config;
    struct arena arena = {0};

    TRY(rest_client_config(client, false, &config, err));
    if (nessie_hides_history(config, table))
        return error_set(
            err, STATUS_UNSUPPORTED,
            "catalog %s is Nessie, which hides a table's history and its other branches, " CANNOT_TELL
            "; use Nessie's own garbage collector, or if the table has left Nessie, remove its "
            "property " NESSIE_COMMIT_PROPERTY,
            client->name);
    enum status status = compare_with_file(client, &arena, table, err);

    arena_release(&arena);
    return status;
}
