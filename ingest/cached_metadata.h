/* A head: one version of a table's metadata, cut down to its current snapshot, and whether it takes rows. */
#pragma once

#include "evaluator/configured_table.h"
#include "tables/catalog_view.h"
#include "wal/incarnation.h"

/* Immutable, and shared between threads. */
struct head {
    struct subject subject; /* its table lists no snapshot but the current one */
    const char *json;       /* that table's metadata */
    struct lineage lineage;
    const char *refusal; /* why the table can take no rows, or NULL */
};

/* Copies what it needs into the arena. */
enum status head_make(struct arena *arena, const struct catalog_view *catalog, const struct table *full,
                      struct head *head, struct error *err) MUST_CHECK;

/* Why rows that are flushed to this table could not be written or read back, or NULL. */
const char *flush_refusal(struct arena *arena, const struct subject *subject);
