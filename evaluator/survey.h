/* The current snapshot's figures and verdicts by partition, added up from its manifests' summaries. */
#pragma once

#include "evaluator/summary.h"
#include "evaluator/tiers.h"

struct partition_survey {
    struct sums sums;
    struct bytes key;
    struct partition_files undersized;
    struct choice choice;
    struct file_facts *details; /* of every file, where the table has delete files */
    size_t detail_count;
};

struct survey {
    struct sums total;
    struct partition_survey **partitions; /* the pending ones first, by benefit */
    size_t partition_count;
    size_t pending_count;
    size_t small_manifests;      /* that an automatic rewrite would merge */
    const char *outside_folders; /* see outside_folders_text(), but empty for none; NULL where unknown */
    struct table_deletes deletes;
    bool has_misfiled_deletes; /* which are among the details of their data file's partition */
    struct block block;        /* the configured table's, or else one that the files cause */
};

/* Reads the manifest list and the manifests that are not cached. The survey lives in the reader's arena. */
enum status survey_take(struct manifest_reader *reader, const struct configured_table *configured,
                        enum cache_use use, int64_t now_ms, struct survey *survey,
                        struct error *err) MUST_CHECK;

/* "day=2026-03-04/region=eu"; empty for an unpartitioned table. */
const char *partition_text(struct arena *arena, const struct table *table, struct bytes key);
