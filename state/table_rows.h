/* What is kept of each known table, so that a start needs no catalog. */
#pragma once

#include "catalog-client/catalog.h"
#include "evaluator/housekeeping.h"
#include "evaluator/imports.h"
#include "evaluator/writer_wait.h"
#include "state/state.h"

/* Why automatic jobs are backing off. */
struct backoff {
    int64_t count; /* jobs in a row that failed or were cancelled */
    int64_t until_ms;
    const char *message;
};

/* Any text may be NULL. */
struct table_record {
    const char *uuid;
    const char *location;
    const char *data_folder; /* where it lies outside the location */
    uint64_t version;
    uint64_t config_hash; /* of the catalog's configuration at the evaluation */
    struct evaluation evaluation;
    int64_t evaluated_ms;
    int64_t fallback_interval_ms;
    int64_t min_plan_interval_ms;
    int64_t planned_ms; /* when the last automatic job began */
    struct imports imports;
    struct backoff backoff;
    struct writer_wait writer_wait;
    struct housekeeping_timing housekeeping[HOUSEKEEPING_TYPE_COUNT];
    bool marked; /* an event has been accepted, and may not have been followed up */
};

struct table_row {
    const char *catalog;
    struct table_name name;
    struct table_record record;
    bool dropped; /* saving it removes the row */
};

/* When time alone calls for another refresh, or NEVER. */
int64_t table_record_due_ms(const struct table_record *record);

/* Where the table's data files go, or NULL if that is not known. */
const char *table_record_data_location(const struct table_record *record);

/* A copy whose text and bytes are in the arena. */
struct table_record table_record_copy(struct arena *arena, const struct table_record *record);

/* Makes *record, whose text and bytes are on the heap, a copy of `next`, which may borrow from it. */
void table_record_assign(struct table_record *record, const struct table_record *next);

enum status table_rows_save(struct database *state, const struct table_row *rows, size_t count,
                            struct error *err) MUST_CHECK;

/* The row lasts until the visitor returns. */
typedef void table_row_visitor(void *context, const struct table_row *row);
enum status table_rows_read(struct database *state, table_row_visitor *visit, void *context,
                            struct error *err) MUST_CHECK;
