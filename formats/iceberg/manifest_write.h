/* Writing manifests and manifest lists, for format versions 1 to 3. */
#pragma once

#include "formats/iceberg/manifest.h"

/* What the files of one new snapshot share. Results live in the arena. */
struct snapshot_files {
    struct arena *arena;
    const struct file_recorder *recorder;
    const char *name; /* part of every file's name */
    int64_t snapshot_id;
    int written; /* numbers the files */
};

/* Takes entries of any spec, and writes manifests of the table's target size, each with one spec. */
struct manifest_writer;

/* The writer lasts as long as `scratch`. Finished manifests are appended to `out`. */
struct manifest_writer *manifest_writer_open(struct arena *scratch, const struct table *table,
                                             struct snapshot_files *files,
                                             struct manifest_list *out) NEVER_NULL;
enum status manifest_writer_add(struct manifest_writer *writer, const struct manifest_entry *entry,
                                struct error *err) MUST_CHECK;
enum status manifest_writer_finish(struct manifest_writer *writer, struct error *err) MUST_CHECK;

/* The two halves of manifest_writer_add(), for entries that wait between them. */
struct encoded_entry {
    enum entry_status status;
    bool deletes;
    int64_t sequence_number;
    int64_t record_count;
    struct bytes partition;
    struct bytes record; /* encoded for the writer's version of the table */
};

enum status manifest_entry_encode(const struct table *table, const struct manifest_entry *entry,
                                  struct buffer *out, struct error *err) MUST_CHECK;
enum status manifest_writer_add_encoded(struct manifest_writer *writer, const struct encoded_entry *entry,
                                        struct error *err) MUST_CHECK;

/* By the table's properties. The codec is also that of its manifest lists. */
int64_t manifest_target_bytes(const struct table *table);
enum codec manifest_codec(const struct table *table);

/* Writes the list of the snapshot that follows the table's current one. Every manifest must be complete. */
enum status manifest_list_write(const struct table *table, struct snapshot_files *files,
                                const struct manifest_list *list, const char **uri,
                                struct error *err) MUST_CHECK;

/* How many row ids the list gives out (spec, "First Row ID Assignment"). */
int64_t manifest_list_new_rows(const struct manifest_list *list);
