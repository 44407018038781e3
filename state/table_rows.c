#include "state/table_rows.h"

#include <stdlib.h>

#define AT(member) offsetof(struct table_record, member)

/* The record's members, in the order of their columns. */
static const size_t texts[] = {AT(uuid),
                               AT(location),
                               AT(imports.folders),
                               AT(imports.other_heads),
                               AT(evaluation.explanation),
                               AT(backoff.message),
                               AT(evaluation.problems),
                               AT(evaluation.left_alone),
                               AT(data_folder),
                               AT(writer_wait.detail)};
static const size_t numbers[] = {
    AT(imports.head_id),
    AT(version),
    AT(config_hash),
    AT(evaluated_ms),
    AT(fallback_interval_ms),
    AT(min_plan_interval_ms),
    AT(planned_ms),
    AT(backoff.count),
    AT(backoff.until_ms),
    AT(evaluation.snapshot_id),
    AT(evaluation.snapshot_count),
    AT(evaluation.settings_hash),
    AT(evaluation.data_files),
    AT(evaluation.delete_files),
    AT(evaluation.bytes),
    AT(evaluation.excess_files),
    AT(evaluation.due_ms),
    AT(evaluation.pending_count),
    AT(evaluation.fullest_tier),
    AT(evaluation.max_undersized_files),
    AT(evaluation.max_undersized_bytes),
    AT(evaluation.oldest_undersized_ms),
    AT(evaluation.history_end_ms),
    AT(evaluation.small_manifests),
    AT(writer_wait.until_ms),
    AT(writer_wait.memory.last_statement_ms),
    AT(writer_wait.memory.deferred_since_ms),
};

/* The first seven, then `texts`, `numbers`, the housekeeping timings and one more. Some stored names are
 * older than their members' names: the `setback` columns have the back-off. */
#define COLUMNS                                                                                              \
    "catalog, namespace, name, reason, pending, marked, writer_wait, uuid, location, import_folders, "       \
    "import_other_heads, explanation, setback, problems, left_alone, data_folder, writer_wait_detail, "      \
    "import_head_id, version, config_hash, evaluated_ms, fallback_interval_ms, min_plan_interval_ms, "       \
    "planned_ms, setback_count, setback_until_ms, snapshot_id, snapshot_count, settings_hash, "              \
    "data_files, delete_files, bytes, excess_files, due_ms, pending_count, fullest_tier, "                   \
    "most_undersized_files, most_undersized_bytes, oldest_undersized_ms, history_end_ms, "                   \
    "small_manifests, writer_wait_until_ms, last_statement_ms, deferred_since_ms, manifests_interval_s, "    \
    "manifests_due_ms, manifests_began_ms, manifests_again_hours, manifests_failures, "                      \
    "expiry_interval_s, expiry_due_ms, expiry_began_ms, expiry_again_hours, expiry_failures, "               \
    "orphans_interval_s, orphans_due_ms, orphans_began_ms, orphans_again_hours, orphans_failures, "          \
    "imports_complete"

enum {
    FIRST_TEXT = 7,
    FIRST_NUMBER = FIRST_TEXT + COUNT_OF(texts),
    FIRST_TIMING = FIRST_NUMBER + COUNT_OF(numbers),
    TIMING_COLUMNS = 5,
    IMPORTS_COMPLETE = FIRST_TIMING + HOUSEKEEPING_TYPE_COUNT * TIMING_COLUMNS,
    COLUMN_COUNT,
};

static const char **text_at(struct table_record *record, size_t index)
{
    return (void *)((char *)record + texts[index]);
}

static int64_t *number_at(struct table_record *record, size_t index)
{
    return (void *)((char *)record + numbers[index]);
}

int64_t table_record_due_ms(const struct table_record *record)
{
    if (record->writer_wait.kind == WAIT_NONE || record->writer_wait.kind == WAIT_SUSPENDED)
        return record->evaluation.due_ms;
    return MIN(record->evaluation.due_ms, record->writer_wait.until_ms);
}

const char *table_record_data_location(const struct table_record *record)
{
    return record->data_folder ? record->data_folder : record->location;
}

struct table_record table_record_copy(struct arena *arena, const struct table_record *record)
{
    struct table_record copy = *record;

    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        if (*text_at(&copy, i))
            *text_at(&copy, i) = arena_strdup(arena, *text_at(&copy, i));
    }
    copy.evaluation.pending = arena_copy(arena, copy.evaluation.pending);
    return copy;
}

void table_record_assign(struct table_record *record, const struct table_record *next)
{
    struct table_record copy = *next;
    struct bytes *pending = &copy.evaluation.pending;

    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        const char **text = text_at(&copy, i);

        if (*text == *text_at(record, i))
            continue;
        *text = *text ? memory_strdup(*text) : NULL;
        free((void *)*text_at(record, i));
    }
    if (pending->data != record->evaluation.pending.data) {
        pending->data =
            pending->size ? memcpy(memory_zeroed(pending->size), pending->data, pending->size) : NULL;
        free((void *)record->evaluation.pending.data);
    }
    *record = copy;
}

static enum status save_row(struct database *state, struct table_row row, struct error *err)
{
    struct table_record *record = &row.record;
    struct db_value args[COLUMN_COUNT + 1] = {
        db_text(row.catalog),
        db_text(row.name.namespace),
        db_text(row.name.table),
        db_text(reason_code(record->evaluation.reason)),
        db_blob(record->evaluation.pending),
        db_int(record->marked),
        db_int(record->writer_wait.kind),
    };

    if (row.dropped)
        return database_run(state, "DELETE FROM tables WHERE catalog = ?1 AND namespace = ?2 AND name = ?3",
                            DB_ARGS(args[0], args[1], args[2]), err);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        args[FIRST_TEXT + i] = db_text(*text_at(record, i));
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        args[FIRST_NUMBER + i] = db_int(*number_at(record, i));
    for (size_t i = 0; i < HOUSEKEEPING_TYPE_COUNT; i++) {
        const struct housekeeping_timing *timing = &record->housekeeping[i];
        int64_t values[TIMING_COLUMNS] = {timing->interval_s, timing->due_ms, timing->began_ms,
                                          timing->again_hours, timing->failures};

        for (size_t j = 0; j < TIMING_COLUMNS; j++)
            args[FIRST_TIMING + i * TIMING_COLUMNS + j] = db_int(values[j]);
    }
    args[IMPORTS_COMPLETE] = db_int(record->imports.complete);
    return database_run(state,
                        "REPLACE INTO tables (" COLUMNS
                        ") VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?"
                        ",?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)",
                        args, err);
}

struct batch {
    const struct table_row *rows;
    size_t count;
};

static enum status save_batch(struct database *state, void *context, struct error *err)
{
    const struct batch *batch = context;

    for (size_t i = 0; i < batch->count; i++)
        TRY(save_row(state, batch->rows[i], err));
    return STATUS_OK;
}

enum status table_rows_save(struct database *state, const struct table_row *rows, size_t count,
                            struct error *err)
{
    return state_write(state, SURVIVES_KILL, save_batch, &(struct batch){rows, count}, err);
}

struct reading {
    table_row_visitor *visit;
    void *context;
};

static enum status read_row(void *context, const struct row *stored, struct error *err)
{
    const struct reading *reading = context;
    struct table_row row = {.catalog = row_text(stored, 0),
                            .name = {row_text(stored, 1), row_text(stored, 2)}};
    struct table_record *record = &row.record;

    (void)err;
    record->evaluation.reason = reason_of_code(row_text(stored, 3));
    record->evaluation.pending = row_blob(stored, 4);
    record->marked = row_int(stored, 5);
    record->writer_wait.kind = (enum writer_wait_kind)row_int(stored, 6);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        *text_at(record, i) = row_text(stored, (int)(FIRST_TEXT + i));
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        *number_at(record, i) = row_int(stored, (int)(FIRST_NUMBER + i));
    for (int i = 0, at = FIRST_TIMING; i < HOUSEKEEPING_TYPE_COUNT; i++, at += TIMING_COLUMNS)
        record->housekeeping[i] =
            (struct housekeeping_timing){.interval_s = (int32_t)row_int(stored, at),
                                         .due_ms = row_int(stored, at + 1),
                                         .began_ms = row_int(stored, at + 2),
                                         .again_hours = (uint16_t)row_int(stored, at + 3),
                                         .failures = (int16_t)row_int(stored, at + 4)};
    record->imports.complete = row_int(stored, IMPORTS_COMPLETE);
    reading->visit(reading->context, &row);
    return STATUS_OK;
}

enum status table_rows_read(struct database *state, table_row_visitor *visit, void *context,
                            struct error *err)
{
    return database_query(state, "SELECT " COLUMNS " FROM tables", NULL, read_row,
                          &(struct reading){visit, context}, err);
}
