#include "tables/refresh_load.h"

#include "base/clock.h"
#include "base/reservation.h"
#include "base/text.h"
#include "formats/iceberg/locations.h"

#define UNREADABLE_RETRY_MS (5 * MINUTE_MS)

/* The figures of the last evaluation are kept, since they still describe the snapshot that they name. */
static void block(struct refresh *refresh, enum reason reason, const char *message, int64_t now_ms)
{
    struct evaluation *evaluation = &refresh->record.evaluation;

    evaluation->reason = reason;
    evaluation->explanation = arena_strdup(&refresh->arena, message);
    evaluation->pending_count = 0;
    evaluation->pending = bytes_of(NULL, 0);
    evaluation->due_ms = reason == REASON_UNREADABLE_METADATA ? now_ms + UNREADABLE_RETRY_MS : NEVER;
    refresh->record.writer_wait = writer_wait_none(refresh->record.writer_wait.memory);
    for (size_t i = 0; i < HOUSEKEEPING_TYPE_COUNT; i++)
        refresh->record.housekeeping[i].interval_s = 0;
}

static const char *outside_data_folder(struct arena *arena, const struct table *table)
{
    const char *folder = table->location ? location_of_data_folder(arena, table) : NULL;

    return folder && !path_within(table->location, folder) ? folder : NULL;
}

/* Brings the record's imports up to this version. If they cannot be read, only a refresh that was asked for
 * them fails. */
static enum status follow_imports(struct refresh *refresh, const struct table *table, const char *scanned,
                                  struct error *err)
{
    struct imports *imports = &refresh->record.imports;
    bool required = refresh->depth == REFRESH_IMPORTS;
    /* Only new snapshots are read unasked. An unread history waits until a job needs it. */
    bool keeps_up = refresh->completes_imports && imports->complete;
    struct error failure;

    imports_update(&refresh->arena, imports, table, scanned);
    if (imports->complete || !(required || keeps_up))
        return STATUS_OK;
    enum status status = imports_complete(&refresh->arena, imports, table, &failure);

    /* Nothing more can be learned of encrypted manifests, or of ones in a storage that Sinter lacks. */
    imports->complete |= status == STATUS_UNSUPPORTED;
    if (imports->complete || !required)
        return STATUS_OK;
    *err = failure;
    return status;
}

static enum status evaluate_table(struct refresh *refresh, const struct table *table, int64_t now_ms,
                                  struct error *err)
{
    struct table_record *record = &refresh->record;

    left_alone_find_repaired(table, refresh->depth >= REFRESH_LOAD);
    struct configured_table configured = configured_table_of(&refresh->arena, table, &refresh->view->layers);
    uint64_t version = catalog_version_of(table->metadata_location);
    struct evaluation result;
    const char *outside_folders;

    refresh->changed = version != record->version;
    if (refresh->awaited == AWAIT_SNAPSHOT)
        refresh->found_awaited = configured.readable && table_snapshot(table, refresh->awaited_value);
    else if (refresh->awaited == AWAIT_VERSION)
        refresh->found_awaited = version == (uint64_t)refresh->awaited_value;
    else
        refresh->found_awaited = refresh->changed;
    refresh->is_other_table = record->uuid && !text_equal(record->uuid, table->uuid);
    if (refresh->is_other_table) {
        record->evaluation = (struct evaluation){.snapshot_id = NO_SNAPSHOT};
        record->writer_wait = (struct writer_wait){0};
        record->imports = NO_IMPORTS;
    } else if (record->location && table->location && !text_equal(record->location, table->location)) {
        imports_note_move(&refresh->arena, &record->imports, table, record->location);
    }
    record->version = version;
    record->uuid = table->uuid;
    record->location = table->location;
    record->data_folder = outside_data_folder(&refresh->arena, table);
    record->fallback_interval_ms = configured.settings.fallback_interval_ms;
    record->min_plan_interval_ms = configured.settings.min_plan_interval_ms;
    TRY(evaluate(&refresh->arena, &configured, &record->evaluation,
                 refresh->depth == REFRESH_RESCAN ? READ_AGAIN : USE_CACHE, now_ms, &result, &outside_folders,
                 err));
    record->writer_wait = writer_wait_assess(&refresh->arena, &configured, &record->evaluation, &result,
                                             &record->writer_wait, refresh->jobs_stopped, now_ms);
    record->evaluation = result;
    housekeeping_assess(&configured, &result, now_ms, record->housekeeping);
    /* The refresh that ends the wait makes the manifest rewrite due again. */
    if (writer_wait_delays_manifests(record->writer_wait.kind))
        record->housekeeping[HOUSEKEEPING_MANIFESTS].due_ms = NEVER;
    if (table->location)
        return follow_imports(refresh, table, outside_folders, err);
    record->imports.complete = true;
    return STATUS_OK;
}

/* The imports that can be read from a damaged table count. The snapshots stay marked as unexamined, so they
 * are read again once the table is repaired. */
static enum status follow_damaged_imports(struct refresh *refresh, const struct table *table,
                                          struct error *err)
{
    struct imports *imports = &refresh->record.imports, before = *imports;

    if (!table || !table->location) {
        imports->complete = true;
        return STATUS_OK;
    }
    TRY(follow_imports(refresh, table, NULL, err));
    imports->head_id = before.head_id;
    imports->other_heads = before.other_heads;
    return STATUS_OK;
}

/* The table is sound, and other engines may be reading files that it has imported. So its imports count as
 * unknown, and a job that needs them fails. */
static enum status block_as_too_large(struct refresh *refresh, int64_t now_ms, const struct error *refusal)
{
    block(refresh, REASON_UNREADABLE_METADATA, refusal->message, now_ms);
    refresh->record.imports.complete = false;
    return refresh->depth == REFRESH_IMPORTS ? refusal->status : STATUS_OK;
}

/* Evaluates the metadata that a commit has left, instead of loading any. False where only a load will do. */
static bool evaluate_committed(struct refresh *refresh, int64_t now_ms)
{
    const struct committed_metadata *committed = refresh->committed;
    struct table_record before = refresh->record;
    struct error err;

    if (!committed || !refresh->may_use_committed)
        return false;
    if (before.version != NO_VERSION && !committed_metadata_follows(committed, before.version))
        return false;
    refresh->loaded = evaluate_table(refresh, committed->table, now_ms, &err) == STATUS_OK;
    if (!refresh->loaded) {
        refresh->record = before;
        return false;
    }
    refresh->record.config_hash = refresh->view->hash;
    refresh->record.evaluated_ms = now_ms;
    return true;
}

/* Whether the metadata has to be read even if the catalog still has the same version. */
static bool must_load(const struct refresh *refresh, int64_t now_ms)
{
    const struct table_record *record = &refresh->record;
    enum reason reason = record->evaluation.reason;
    bool lacks_imports = refresh->depth == REFRESH_IMPORTS && !record->imports.complete;
    bool was_asked = refresh->depth >= REFRESH_LOAD || lacks_imports;
    bool is_stale = record->config_hash != refresh->view->hash || table_record_due_ms(record) <= now_ms ||
                    writer_wait_is_outdated(&record->writer_wait, refresh->jobs_stopped);
    bool may_clear_without_commit =
        reason == REASON_UNREADABLE_METADATA || reason == REASON_READ_ONLY_CATALOG;

    return was_asked || is_stale || may_clear_without_commit;
}

static bool record_has_awaited(const struct refresh *refresh)
{
    if (refresh->awaited == AWAIT_VERSION)
        return refresh->record.version == (uint64_t)refresh->awaited_value;
    return refresh->awaited == AWAIT_SNAPSHOT &&
           refresh->record.evaluation.snapshot_id == refresh->awaited_value;
}

/* Blocks the table for a failure that trying again will not mend, and passes any other on. `table` is NULL if
 * the load itself has failed. */
static enum status block_if_permanent(struct refresh *refresh, const struct table *table, enum status status,
                                      int64_t now_ms, struct error *err)
{
    bool is_too_large = err->cause == CAUSE_TOO_LARGE || reservation_never_fits(err);
    bool lacks_storage = status == STATUS_UNSUPPORTED && err->cause == CAUSE_NO_STORAGE_BACKEND;

    if (is_too_large && !table)
        return block_as_too_large(refresh, now_ms, err);
    if (status != STATUS_CORRUPT && status != STATUS_UNSUPPORTED && !is_too_large)
        return status;
    block(refresh, lacks_storage ? REASON_UNSUPPORTED_STORAGE : REASON_UNREADABLE_METADATA, err->message,
          now_ms);
    return follow_damaged_imports(refresh, table, err);
}

enum status refresh_load(struct refresh *refresh, struct error *err)
{
    struct table_record *record = &refresh->record;
    int64_t now_ms = clock_now_ms();
    uint64_t known_version = must_load(refresh, now_ms) ? NO_VERSION : record->version;
    struct table *table;

    if (evaluate_committed(refresh, now_ms))
        return STATUS_OK;
    enum status status =
        catalog_load(refresh->view->client, &refresh->arena, refresh->name, known_version, &table, err);

    if (status == STATUS_OK && !table) {
        refresh->found_awaited = record_has_awaited(refresh);
        return STATUS_OK;
    }
    if (status == STATUS_OK)
        status = evaluate_table(refresh, table, now_ms, err);
    else
        table = NULL;
    if (status != STATUS_OK)
        status = block_if_permanent(refresh, table, status, now_ms, err);
    refresh->loaded = status == STATUS_OK;
    record->config_hash = refresh->view->hash;
    record->evaluated_ms = now_ms;
    return status;
}
