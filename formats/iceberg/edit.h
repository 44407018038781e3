/* A commit while it is being applied, for this folder's files. */
#pragma once

#include "formats/iceberg/table.h"

/* The three lists that say how rows are laid out. One member of each is the current one. */
enum layout {
    LAYOUT_SCHEMA,
    LAYOUT_SPEC,
    LAYOUT_ORDER,
    LAYOUT_COUNT,
};

struct edit {
    struct arena *arena;
    const struct table *base; /* NULL for a new table */
    struct json *metadata;
    bool from_client;
    struct map *added;                /* the JSON of the commit's own snapshots, by id */
    int64_t last_added[LAYOUT_COUNT]; /* ids, or -1 */
    bool layout_changed;
    int64_t now_ms; /* never before anything that the metadata already records */
};

/* Runs one requirement or update. */
typedef enum status edit_step(struct edit *edit, const struct json *step, struct error *err);

static inline int64_t edit_format_version(const struct edit *edit)
{
    return json_get_int64(edit->metadata, "format-version", 1);
}

/* A list of the metadata, or an object within `parent`. Each is made if it is missing. */
struct json *edit_array(struct edit *edit, const char *key);
struct json *edit_object(struct json *parent, const char *key);

/* Raises a number of the metadata to `min`, unless it is higher already. */
void edit_raise_counter(struct edit *edit, const char *key, int64_t min);

/* The time of the last entry in "snapshot-log" or "metadata-log"; 0 for an empty log. */
int64_t edit_last_logged_ms(const struct json *metadata, const char *key);

/* updates.c: runs one update of any kind. An unknown action is STATUS_UNSUPPORTED. */
edit_step edit_run_update;
/* updates.c: the update "upgrade-format-version". */
edit_step edit_upgrade;

/* requirements.c: checks the list against the metadata, before any update. */
enum status edit_check_requirements(struct edit *edit, const struct json *list, struct error *err) MUST_CHECK;

/* evolution.c */
edit_step edit_add_schema, edit_set_schema, edit_remove_schemas, edit_add_spec, edit_set_spec,
    edit_remove_specs, edit_add_order, edit_set_order;

/* Fills in what format version 1 lets a writer leave out, and what a new table starts with. */
void edit_complete_layout(struct edit *edit);

/* Checks that the schema, spec and order that are current exist and fit each other, and sets version 1's
 * older members. */
enum status edit_finish_layout(struct edit *edit, struct error *err) MUST_CHECK;
