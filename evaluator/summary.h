/* What one manifest holds, by partition: counts, bytes, the squared size error and the undersized files.
 *
 * A manifest never changes, so its summary is kept in one process-wide cache, under the manifest's path.
 *
 * States. A summary is built by the thread that reads its manifest, and is then cached if the memory budget
 * has room. It is evicted when the budget is spent and it is the least recently used, when its manifest is
 * read again, or when a scan of metadata with a later `last-updated-ms` has not needed it.
 *
 * Invariants.
 * - A summary never changes once it is built. It is reference-counted, so an evicted one stays valid for
 *   those who are using it.
 * - A cached summary is used only for the table, manifest length and summary_kind that it was built for.
 * - Losing a summary costs a read, and changes no result.
 *
 * Locks. Any thread may call. One mutex guards the cache's map and lists, and no file is read under it. */
#pragma once

#include "evaluator/configured_table.h"
#include "evaluator/delete_debt.h"
#include "formats/iceberg/manifest.h"

/* Figures that add up across manifests. */
struct sums {
    int64_t data_files;
    int64_t delete_files;
    int64_t bytes; /* of both kinds, as a snapshot's summary counts them */
    int64_t records;
    int64_t left_alone_files;   /* of both kinds; they do not count as undersized */
    int64_t other_format_files; /* data files that are not Parquet */
    int64_t undersized_files;
    int64_t undersized_bytes;
    uint128 squared_error; /* the sum over them of (settings_min_bytes() - size) squared */
};

void sums_add(struct sums *total, const struct sums *part);

/* Commit times are looked up at each use, since snapshots expire. */
struct summary_file {
    int64_t size_bytes;
    int64_t snapshot_id;
};

struct summary_part {
    struct sums sums;
    struct bytes key;
    struct summary_file *undersized;
    struct file_facts *details; /* of every file, in a summary that was asked for with them */
    size_t detail_count;
    int64_t last_writer_id; /* the newest snapshot that added a file, rewrites aside; or NO_SNAPSHOT */
};

struct summary {
    struct summary_part *parts;
    size_t part_count;
    struct block block;          /* for the first file that Sinter cannot rewrite */
    const char *outside_folders; /* of its live files; see outside_folders_text() */
    bool only_foreign;           /* Spark can rewrite all such files */
};

/* What a summary depends on, besides its manifest. */
struct summary_kind {
    int64_t min_bytes;
    bool detailed; /* with the facts of every file, which only a table with delete files needs */
    const struct left_alone *left_alone;
};

enum cache_use {
    USE_CACHE,
    /* For callers that use last_writer_id. Once that snapshot has expired, it has to be found again. */
    USE_CACHE_UNLESS_WRITER_EXPIRED,
    READ_AGAIN,
};

/* The summary lasts as long as the reader's arena. */
enum status summary_get(struct manifest_reader *reader, const struct manifest *manifest,
                        struct summary_kind kind, enum cache_use use, const struct summary **summary,
                        struct error *err) MUST_CHECK;

/* False where a cached summary proves that the manifest has no file of any partition whose key is in the map.
 */
bool summary_may_hold(const struct manifest *manifest, const struct map *partitions);

/* Drops the summaries that only the table's older metadata needed. Call it after getting every summary of the
 * current snapshot. A caller with outdated metadata drops nothing that newer metadata has used. */
void summary_cache_prune(const struct table *table);

void summary_cache_clear(void);

/* Whether the snapshot changed rows. Only such commits break a quiet period. */
bool commit_is_writers(const struct table *table, int64_t snapshot_id);

/* What keeps a live file from being rewritten. The message lives in the arena. */
struct block entry_block(struct arena *arena, const struct manifest_entry *entry);

/* Spark can rewrite ORC and Avro. If only such files cause the block (`foreign`), this lifts it where Spark
 * is configured, and otherwise adds advice to its message. */
struct block block_given_spark(struct arena *arena, const struct settings *settings, struct block block,
                               bool foreign);
