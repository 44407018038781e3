/* Fresh views: a table's metadata plus one temporary snapshot that adds its unflushed rows. Any thread may
 * call. */
#pragma once

#include "query/fresh/config.h"

struct views;

struct view {
    struct bytes metadata;         /* JSON; absent where the table has no unflushed rows */
    const char *metadata_location; /* or else that of a version which has them all */
    const char *uuid;
    int64_t snapshot_id;
};

enum status views_open(const struct fresh_config *config, struct views **out, struct error *err) MUST_CHECK;
void views_set_retention(struct views *views, int64_t retention_ms);
void views_close(struct views *views);

/* Whether any load of that table that begins from now on has every row that was acknowledged before the
 * call. Asks no catalog, but may wait on the log's storage. */
bool views_table_is_flushed(struct views *views, struct arena *arena, const char *uuid);

/* A view with every row that was acknowledged before the call, once. Its files stay for the retention time.
 * Waits on the catalog and on storage. STATUS_NOT_FOUND means that there is no such table. */
enum status views_get(struct views *views, struct arena *arena, const struct catalog_view *catalog,
                      struct table_name name, struct view *view, struct error *err) MUST_CHECK;
