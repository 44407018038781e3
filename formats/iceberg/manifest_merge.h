/* Rewriting manifests into fewer, ordered by partition. Every live entry keeps all its fields, with the
 * inherited ones written out. A field that Sinter does not know would be lost, so it fails the rewrite. */
#pragma once

#include "formats/iceberg/manifest_write.h"

enum merge_scope {
    MERGE_SMALL, /* those under half of the target size */
    MERGE_ALL,
};

/* The manifests that are worth rewriting: those in scope that share their spec and content with another, or
 * that are far above the target size. The result borrows from the list. */
struct manifest_list manifests_choose(struct arena *arena, const struct table *table,
                                      const struct manifest_list *list, enum merge_scope scope);

struct merge_options {
    const char *scratch_dir;
    size_t memory_bytes; /* entries beyond it wait in scratch */
    struct cancel *cancel;
};

/* The recorder of `files` is called on several threads. */
enum status manifests_merge(const struct table *table, const struct manifest_list *inputs,
                            const struct merge_options *options, struct snapshot_files *files,
                            struct manifest_list *outputs, struct error *err) MUST_CHECK;
