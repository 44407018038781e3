/* Puts a plan in the terms of Iceberg's own rewrite, which takes a filter and thresholds and chooses the
 * files itself. A pass is one call of it, and one commit, for up to 100 partitions. In those it rewrites the
 * files up to the size of the largest planned one. Where the plan has deletes to apply it also takes every
 * file that has some, and for a full or sorting compaction it takes all. Nothing here does I/O. */
#pragma once

#include "evaluator/plan.h"

struct spark_scope {
    bool requested; /* so no later job is due to take what this one leaves */
    bool every_file;
};

struct spark_passes {
    /* Of {"filter", "partitions", "options"}. A filter is an expression in the REST protocol's JSON, as text;
     * "partitions" has one for each of the partitions that it joins. */
    struct json *list;
    bool only_merges; /* so they must leave fewer files than they take */
};

/* Delete files that apply to nothing need no pass, so the list may be empty. */
struct spark_passes spark_passes_of(struct arena *arena, const struct configured_table *configured,
                                    const struct plan *plan, struct spark_scope scope);

/* The first file of the group that only Spark can read, or NULL. */
const struct planned_file *spark_foreign_file(const struct group *group);

/* Why Spark would fail on the plan, or bring deleted rows back; or NULL. */
const char *spark_obstacle(struct arena *arena, const struct configured_table *configured,
                           const struct plan *plan);

/* Adds the ids of the columns by which Spark applies equality deletes as every reader does. */
void spark_list_sound_keys(const struct schema *schema, struct json *ids);
