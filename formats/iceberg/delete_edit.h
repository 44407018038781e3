/* A draft's work on delete files: finding those that are in a rewrite's way, and dropping those that the new
 * snapshot has no use for. Both are decided anew for each head; what has been read of a manifest is kept. */
#pragma once

#include "formats/iceberg/manifest_write.h"
#include "formats/iceberg/snapshot_draft.h"

struct delete_edit {
    const struct file_change *change;
    struct snapshot_files *files;
    const struct map *removed_paths; /* of the data files that the change removes */
    struct map *contents;            /* by manifest path */
    struct map *read;  /* the identities of the delete files that change->named_by has told of */
    struct map *named; /* the paths of the removed files that those name */

    /* For the last head. */
    struct map *live; /* by identity */
    struct map
        *uncovered; /* the paths of the change's covered files that are gone, or may not get a vector */
    struct delete_set dropped;
    struct map *replaced; /* the paths of the manifests that have those */
    struct manifest_list carried;
    uint64_t carried_for; /* a hash of the manifests and files that `carried` stands for */
};

/* Sets lost[i] where the head has a delete file that the change did not apply to its i-th removed file, and
 * whose deletes would not hold for the added ones. */
enum status delete_edit_check(struct delete_edit *edit, struct manifest_reader *reader,
                              const struct manifest_list *list, bool *lost, struct error *err) MUST_CHECK;

/* After delete_edit_check(): chooses what to drop, and writes the manifests that carry the rest. */
enum status delete_edit_write(struct delete_edit *edit, struct manifest_reader *reader,
                              const struct manifest_list *list, struct error *err) MUST_CHECK;
