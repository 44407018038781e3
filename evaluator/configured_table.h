/* A table together with its settings, and whether its metadata lets Sinter rewrite it. */
#pragma once

#include "evaluator/left_alone.h"
#include "evaluator/reason.h"
#include "evaluator/settings.h"
#include "formats/iceberg/filter.h"
#include "formats/iceberg/sort_order.h"

/* Why a job cannot run on a table. */
struct block {
    enum reason reason; /* REASON_NOT_EVALUATED where nothing blocks */
    const char *message;
};

/* The order in which a compaction writes rows. */
struct ordering {
    enum {
        ORDER_NONE,
        ORDER_SORT,
        ORDER_Z
    } kind;
    struct sort_order by; /* for a z-order, its id is UNSET */
};

enum {
    MAX_LISTED_PROBLEMS = 20, /* of properties, and of files */
    MAX_Z_COLUMNS = 8,
    MAX_COLUMN_NESTING = 64, /* the readers of the log's batches and of Parquet footers go this deep */
    MAX_LIST_NESTING = 16,   /* each further level doubles the time that a scan takes to start */
};

struct configured_table {
    const struct table *table;
    struct settings settings; /* a bad property has its default here */
    const struct filter *filter;
    struct ordering ordering;
    const struct left_alone *left_alone; /* or NULL; it counts in the settings' hash */
    struct block block;                  /* on compaction */
    struct block write_block;            /* on writing any file, and so on compaction too */
    struct property_problems problems;
    bool readable; /* whether its manifests can be understood, blocked or not */
};

/* What keeps a housekeeping job from running. `job` is FOR_MANIFESTS, FOR_EXPIRY or FOR_ORPHANS. */
struct block configured_table_housekeeping_block(const struct configured_table *configured, unsigned job);

/* Some settings name columns, so their values can be checked only against a table. */
bool setting_names_columns(const char *name);
enum status setting_check_columns(struct arena *arena, const struct table *table, const char *name,
                                  const char *value, struct error *err) MUST_CHECK;

/* The configured table lasts as long as the arena, the table and the layers. */
struct configured_table configured_table_of(struct arena *arena, const struct table *table,
                                            const struct setting_layers *layers);
