/* Builds the sets of left_alone.h. Only left_alone.c uses it.
 *
 * A set begins as a draft, which belongs to one thread and borrows its files' texts. left_set_of() copies
 * the draft into a shared set. That never changes, and is freed when its last user releases it. Its keys are
 * sorted and distinct, and its version is a hash of them. Nothing here takes a lock: the count of users is
 * atomic. */
#pragma once

#include "evaluator/left_alone.h"
#include "formats/iceberg/manifest.h"

#include <stdatomic.h>

struct shared_set {
    struct left_alone set;
    struct arena arena;
    atomic_int users; /* the table's record counts as one */
};

/* Copies the files, which are distinct. NULL for none. */
struct shared_set *left_set_of(struct left_file *const *files, size_t count);
void left_set_release(void *object);

/* A set while it is made. */
struct draft {
    struct arena arena;
    struct left_file **files;
    size_t count;
    struct map *by_key;
};

struct left_file *left_draft_add(struct draft *draft, struct left_file file);
void left_draft_add_bad_file(struct draft *draft, const struct bad_file *bad);

/* A file is saved without its data_keys. One that was saved without a reason is not restored. */
void left_file_save(const struct left_file *file, struct json *object);
void left_draft_add_saved(struct draft *draft, const struct json *object);

/* How many live manifest entries each key of a set has. */
struct entry_counts {
    const struct left_alone *set;
    size_t *counts;
};

/* A visitor of manifest entries, whose context is a struct entry_counts. */
enum status left_count_entry(void *context, const struct manifest_entry *entry, struct error *err);
void left_draft_add_if_live(struct draft *draft, const struct entry_counts *entries, struct left_file file);
