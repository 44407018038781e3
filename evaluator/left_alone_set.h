/* Making the sets of left_alone.h, for the two files that implement it. Nothing here takes a lock. */
#pragma once

#include "evaluator/left_alone.h"
#include "formats/iceberg/manifest.h"

#include <stdatomic.h>

/* It never changes once it is in a record. */
struct shared_set {
    struct left_alone set;
    struct arena arena;
    atomic_int users; /* the record is one */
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
void left_draft_join(struct draft *draft, const struct bad_file *bad);

/* Without the data files that it holds. One that has no reason is not added again. */
void left_file_save(const struct left_file *file, struct json *object);
void left_draft_add_saved(struct draft *draft, const struct json *object);

/* How many live manifest entries each key of a set has. */
struct census {
    const struct left_alone *set;
    size_t *counts;
};

/* A visitor of manifest entries, with a census as its context. */
enum status left_census_count(void *context, const struct manifest_entry *entry, struct error *err);
void left_draft_add_if_live(struct draft *draft, const struct census *census, struct left_file file);
