/* The files that are reachable from snapshots: their manifest lists, their manifests, and the live entries of
 * those. A DELETED entry reaches nothing.
 *
 * Each manifest list and manifest is read once, however many snapshots share it, and on several threads. The
 * set only grows. So a caller can add a later version of the table and, by marks, visit only what the new
 * snapshots bring. Partition values are skipped, because a REPLACE can change their type and keep the ids of
 * the column and the spec.
 *
 * One thread calls at a time. Visitors run on the reading threads, one at a time, under the set's mutex. */
#pragma once

#include "formats/iceberg/manifest.h"

struct reach;

/* It lasts as long as the arena, and borrows nothing from a table. */
struct reach *reach_in(struct arena *arena, struct cancel *cancel) NEVER_NULL;

/* For snapshots that are being removed. It leaves out the manifests that `kept` has, and counts damaged and
 * missing files instead of failing on them. */
struct reach *reach_excluding(struct arena *arena, const struct reach *kept) NEVER_NULL;
size_t reach_unreadable(const struct reach *reach);

/* Reads the manifest lists of the table's snapshots that are new to it. `chosen` has a flag for each
 * snapshot, or is NULL for all. */
enum status reach_add(struct reach *reach, const struct table *table, const bool *chosen,
                      struct error *err) MUST_CHECK;

/* How much has been added. Zeroed, it is the beginning. */
struct reach_mark {
    size_t lists, manifests;
};

struct reach_mark reach_end(const struct reach *reach);

/* The URI lasts until the visitor returns. The size is the one that the metadata states, or 0. */
typedef enum status uri_visitor(void *context, const char *uri, int64_t size_bytes, struct error *err);

/* Visits what was added between two marks. A data or delete file may come more than once. */
enum status reach_visit(struct reach *reach, const struct table *table, struct reach_mark from,
                        struct reach_mark to, uri_visitor *visit, void *context,
                        struct error *err) MUST_CHECK;

/* The same, but only the manifests and manifest lists. It reads nothing. */
enum status reach_visit_manifests(const struct reach *reach, struct reach_mark from, struct reach_mark to,
                                  uri_visitor *visit, void *context, struct error *err) MUST_CHECK;

/* Visits both kinds of statistics file, of the chosen snapshots. Files of a snapshot that the table does not
 * list count as chosen where `unlisted` is set. */
enum status reach_statistics(const struct table *table, const bool *chosen, bool unlisted, uri_visitor *visit,
                             void *context, struct error *err) MUST_CHECK;

/* Visits the earlier metadata files that the table's log names. */
enum status reach_metadata_log(const struct table *table, uri_visitor *visit, void *context,
                               struct error *err) MUST_CHECK;
