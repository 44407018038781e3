#include "state/metadata_rows.h"

#include "base/text.h"

#define WHERE_KEY " WHERE catalog = ?1 AND address = ?2 AND namespace = ?3 AND name = ?4"
#define KEY_ARGS(key)                                                                                        \
    db_text((key)->catalog), db_int((int64_t)(key)->address), db_text((key)->name.namespace),                \
        db_text((key)->name.table)

enum status metadata_row_save(struct database *state, const struct metadata_key *key,
                              const struct metadata_row *row, struct error *err)
{
    const struct table_state *seen = &row->state;

    return state_run(state, SURVIVES_KILL,
                     "REPLACE INTO heads (catalog, address, namespace, name, uuid, digest, snapshot_ms, "
                     "snapshot_id, root_id, sequence_number, updated_ms, checked_ms, metadata) "
                     "VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?)",
                     DB_ARGS(KEY_ARGS(key), db_text(row->uuid), db_int((int64_t)row->digest),
                             db_int(seen->snapshot_ms), db_int(seen->snapshot_id), db_int(seen->root_id),
                             db_int(seen->sequence_number), db_int(seen->updated_ms),
                             db_int(seen->checked_ms), db_text(row->metadata)),
                     err);
}

enum status metadata_row_remove(struct database *state, const struct metadata_key *key, struct error *err)
{
    return state_run(state, SURVIVES_KILL, "DELETE FROM heads" WHERE_KEY, DB_ARGS(KEY_ARGS(key)), err);
}

struct reading {
    struct arena *arena;
    struct metadata_row *row;
    struct metadata_key *catalogs;
    size_t catalog_count;
};

static enum status read_row(void *context, const struct row *row, struct error *err)
{
    const struct reading *reading = context;

    (void)err;
    *reading->row = (struct metadata_row){.uuid = row_copy_text(row, 0, reading->arena),
                                          .metadata = row_copy_text(row, 1, reading->arena),
                                          .digest = (uint64_t)row_int(row, 2),
                                          .state = {.snapshot_ms = row_int(row, 3),
                                                    .snapshot_id = row_int(row, 4),
                                                    .root_id = row_int(row, 5),
                                                    .sequence_number = row_int(row, 6),
                                                    .updated_ms = row_int(row, 7),
                                                    .checked_ms = row_int(row, 8)}};
    return STATUS_OK;
}

enum status metadata_row_read(struct database *state, struct arena *arena, const struct metadata_key *key,
                              struct metadata_row *row, struct error *err)
{
    *row = (struct metadata_row){0};
    return database_query(
        state,
        "SELECT uuid, metadata, digest, snapshot_ms, snapshot_id, root_id, sequence_number, "
        "updated_ms, checked_ms FROM heads" WHERE_KEY,
        DB_ARGS(KEY_ARGS(key)), read_row, &(struct reading){.arena = arena, .row = row}, err);
}

enum status metadata_row_read_digest(struct database *state, const struct metadata_key *key, uint64_t *digest,
                                     struct error *err)
{
    int64_t number = 0;

    TRY(database_query_int(state, "SELECT digest FROM heads" WHERE_KEY, DB_ARGS(KEY_ARGS(key)), &number,
                           err));
    *digest = (uint64_t)number;
    return STATUS_OK;
}

static enum status read_catalog(void *context, const struct row *row, struct error *err)
{
    struct reading *reading = context;

    (void)err;
    *ARENA_PUSH(reading->arena, reading->catalogs, reading->catalog_count) = (struct metadata_key){
        .catalog = row_copy_text(row, 0, reading->arena), .address = (uint64_t)row_int(row, 1)};
    return STATUS_OK;
}

bool metadata_key_is_of(const struct metadata_key *key, const struct metadata_key *catalogs, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (catalogs[i].address == key->address && text_equal(catalogs[i].catalog, key->catalog))
            return true;
    }
    return false;
}

enum status metadata_rows_keep_only(struct database *state, const struct metadata_key *catalogs, size_t count,
                                    struct error *err)
{
    struct arena arena = {0};
    struct reading reading = {.arena = &arena};
    enum status status = database_query(state, "SELECT DISTINCT catalog, address FROM heads", NULL,
                                        read_catalog, &reading, err);

    for (size_t i = 0; status == STATUS_OK && i < reading.catalog_count; i++) {
        const struct metadata_key *stored = &reading.catalogs[i];

        if (!metadata_key_is_of(stored, catalogs, count))
            status = state_run(state, SURVIVES_KILL, "DELETE FROM heads WHERE catalog = ?1 AND address = ?2",
                               DB_ARGS(db_text(stored->catalog), db_int((int64_t)stored->address)), err);
    }
    arena_release(&arena);
    return status;
}
