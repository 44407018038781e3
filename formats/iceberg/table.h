/* One version of a table's metadata (spec, "Table Metadata" and "Snapshots"), with the storage that reaches
 * its files. It lives in an arena and is immutable once parsed, so threads may share it.
 *
 * Iceberg has no C library, so this folder implements it. "Spec" in its comments is the Iceberg Table Spec,
 * and "Java" is Iceberg's Java library. */
#pragma once

#include "base/map.h"
#include "formats/iceberg/partition.h"
#include "storage/storage.h"

#define NO_SNAPSHOT INT64_C(-1)

enum {
    DEFAULT_FORMAT_VERSION = 2,
    NEWEST_PARSED_VERSION = 3,
    FIRST_VERSION_WITH_LINEAGE = 3,
    FIRST_PARTITION_FIELD_ID = 1000,
    METADATA_JSON_DEPTH = 256,
};

/* The member of a summary that has the parent's id, once expiry has unlinked it; see upsert_history.h. */
#define EXPIRED_PARENT_PROPERTY "sinter.expired-parent-id"

/* The property in which Nessie names the commit, of its own, at which it has read the table. */
#define NESSIE_COMMIT_PROPERTY "nessie.commit.id"

/* The largest metadata file, manifest list or manifest that is read. */
#define MAX_METADATA_BYTES (512 * MIB)

struct snapshot {
    int64_t id;
    int64_t parent_id;
    int64_t sequence_number;
    int64_t timestamp_ms;
    const struct json *json;
};

/* For a format version above NEWEST_PARSED_VERSION only the fields down to `uuid` are set. */
struct table {
    const struct storage *storage;
    const char *commit_refusal; /* why its catalog cannot take a commit on this version, or NULL; static */
    const char *metadata_location;
    const struct json *json;
    int format_version;
    const char *uuid; /* NULL in some v1 tables */

    const char *location; /* with no slash at its end */
    int64_t last_sequence_number;
    int64_t last_updated_ms;
    const struct json *properties;
    const struct json *sort_fields; /* of the default sort order, or NULL */
    bool has_sort_order;

    struct schema *schemas; /* by id, as are the specs */
    size_t schema_count;
    const struct schema *schema;

    struct partition_spec *specs;
    size_t spec_count;

    struct snapshot *snapshots; /* in the order of their commits */
    size_t snapshot_count;
    struct map *snapshots_by_id;
    const struct snapshot *current; /* NULL for a table with no snapshot */
};

/* Reads a metadata file, gzipped or not. Anything wrong with it, its absence included, is STATUS_CORRUPT and
 * names the file. The arena is metered from then on, and a lack of memory is STATUS_UNAVAILABLE. */
enum status table_read(struct arena *arena, const struct storage *storage, const char *metadata_location,
                       struct table **out, struct error *err) MUST_CHECK;

/* The table borrows `json` and `metadata_location`. */
enum status table_from_json(struct arena *arena, const struct storage *storage, const char *metadata_location,
                            const struct json *json, struct table **out, struct error *err) MUST_CHECK;

/* Reads one of a table's files whole, once there is memory for it. The arena is metered from then on. */
enum status table_file_read(const struct storage *storage, struct arena *arena, const char *uri,
                            struct bytes *content, struct error *err) MUST_CHECK;

/* Gives an error from reading one of the table's metadata files its context and status. */
enum status table_file_error(struct error *err, const char *kind, const char *uri);

/* A property's text, unchecked. properties.h has the readers that check. */
const char *table_property(const struct table *table, const char *key, const char *fallback);
enum status table_property_count(const struct table *table, const char *key, int64_t min, int64_t max,
                                 int64_t *value, struct error *err) MUST_CHECK; /* leaves *value if unset */

const struct partition_spec *table_spec(const struct table *table, int id);
const struct partition_spec *table_default_spec(const struct table *table); /* NULL in damaged metadata */
const struct snapshot *table_snapshot(const struct table *table, int64_t id);
int64_t table_current_id(const struct table *table);

/* When a snapshot was committed. One that has expired gives 0, so that its files count as old. */
int64_t table_commit_time_ms(const struct table *table, int64_t snapshot_id);

int64_t table_next_row_id(const struct table *table); /* -1 where there is none */

/* Nessie shows one snapshot of one of its own branches. Its other branches, tags and commits may use any file
 * that the table ever had, and a branch that is reset takes its sequence numbers back. */
bool table_is_in_nessie(const struct table *table);

/* The snapshot of a branch or tag, or NO_SNAPSHOT. */
int64_t table_ref_id(const struct table *table, const char *name);

/* The snapshot of each branch, main included. */
const struct snapshot **table_branch_heads(struct arena *arena, const struct table *table, size_t *count);

enum ancestry {
    ANCESTRY_FOUND,   /* it is the current snapshot, or an unbroken chain of parents leads to it */
    ANCESTRY_ABSENT,  /* the chain passes it by: a rollback, or a replaced table */
    ANCESTRY_EXPIRED, /* the chain breaks off before it can tell */
};

enum ancestry table_ancestry(const struct table *table, int64_t snapshot_id);

/* A string of the snapshot's summary, or NULL. */
const char *snapshot_summary(const struct snapshot *snapshot, const char *key);

/* A counter of the summary; `fallback` where it is missing or is not a count. */
int64_t snapshot_counter(const struct snapshot *snapshot, const char *key, int64_t fallback);
