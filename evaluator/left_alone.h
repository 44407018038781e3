/* The files that jobs have found they cannot rewrite. Evaluations and plans pass them over, so that the
 * table's other files are still compacted and no job is started for these again.
 *
 * States. A table has no record until a job adds a file, or until Spark has had to skip a partition. A file
 * leaves the record when it leaves the table or, if it was unreadable, when its size or time of change
 * differs. A record counts only while the table's schema and name mapping stay the same.
 *
 * Invariants.
 * - A set never changes. Each change puts a new set in the record, and readers keep the one that they have.
 * - Forgetting a file is harmless, since the next job that takes it finds the fault again. So the sets are
 *   kept in memory, and only the files that the table's report lists are also stored.
 *
 * Locks. Any thread may call. One mutex guards all records, and storage is never called under it. */
#pragma once

#include "base/clock.h"
#include "formats/iceberg/table.h"

/* How often a table with unreadable files is looked at for a repair, which no commit announces. */
#define REPAIR_CHECK_MS (10 * MINUTE_MS)

struct lossy_file {
    const char *path;
    const char *reason; /* such as "its column x has ..." */
};

/* The numbers are stored. */
enum file_fault {
    FAULT_LOSSY, /* a rewrite would lose stored values */
    FAULT_UNREADABLE,
    FAULT_DUPLICATE, /* the table lists it more than once */
    FAULT_FORMAT,
};

struct bad_file {
    enum file_fault fault;
    const char *path;
    const char *reason;
    int64_t offset;            /* of a deletion vector in that file, or 0 */
    uint64_t stamp;            /* of an unreadable one, from before it was read */
    size_t entry_count;        /* of a duplicate: how many manifest entries spell its path so */
    struct strings data_files; /* that a delete file applies to; they cannot be rewritten either */
};

struct bad_files {
    struct bad_file *items;
    size_t count;
};

/* A bad file as a set remembers it. */
struct left_file {
    enum file_fault fault;
    const char *path, *reason; /* a large set keeps them for its first files only */
    uint64_t key, stamp;
    size_t entry_count;        /* in the table's manifests */
    const uint64_t *data_keys; /* of the data files that it applies to, if it is a delete file */
    size_t data_key_count;
};

/* One table's files at one instant. */
struct left_alone {
    uint64_t version; /* differs between sets, and is not 0 */
    const struct left_file *files;
    size_t count;
    size_t unreadable_count;
    size_t entry_count;   /* the fewest manifest entries that these files and their data files have */
    const uint64_t *keys; /* of these files and their data files, ascending */
    size_t key_count;
};

/* NULL where the table has none. The set lasts as long as the arena. */
const struct left_alone *left_alone_of(struct arena *arena, const struct table *table);

/* For these two the set may be NULL. `offset` is as in a bad_file. */
uint64_t left_alone_version(const struct left_alone *set);
bool left_alone_has(const struct left_alone *set, const char *path, int64_t offset);

/* Returns whether any of the files is new to the table's set. */
bool left_alone_add(const struct table *table, const struct bad_file *files, size_t count);
void left_alone_forget(const struct table *table);

/* The table's first files as text, or NULL where it has none. The next start restores them from that text,
 * but not the data files that a delete file applies to. */
const char *left_alone_save(struct arena *arena, const struct table *table, size_t max_count);
void left_alone_restore(const char *saved);

/* Forgets the files that the current snapshot no longer has, and the duplicates that it no longer lists
 * twice. It reads every manifest. */
enum status left_alone_find_removed(struct arena *arena, const struct table *table,
                                    struct error *err) MUST_CHECK;

/* A hash of a file's size and time of change, or 0 for a missing file. */
enum status left_alone_stamp(const struct storage *storage, const char *uri, uint64_t *stamp,
                             struct error *err) MUST_CHECK;

/* Forgets the unreadable files that have changed. Each call asks the storage about the next few. Unless
 * `at_once` is set, it does nothing within two minutes of the last check. */
void left_alone_find_repaired(const struct table *table, bool at_once);

/* "2 files are left alone; ...". */
const char *left_alone_explain(struct arena *arena, const struct left_alone *set) NEVER_NULL;

/* Spark cannot pass over single files. Once it has had to skip a partition, the table's plans go to Sinter's
 * own engines for a while. Returns false if an earlier skip is still in effect. */
bool left_alone_note_spark_skipped(const struct table *table);
bool left_alone_avoids_spark(const struct table *table);
