/* A list of files that may be deleted, from which those in use are filtered out. A long list lies in scratch.
 * Only hashes are in memory, 24 bytes for each file, and if even those do not fit, filtering takes several
 * passes. A collision of hashes only ever keeps a file.
 *
 * One thread at a time. */
#pragma once

#include "storage/storage.h"

struct deletion_candidates;

/* Where the list's paths come from. A link, a doubled slash or a bucket's alias gives one file several paths,
 * so a file in use may have to keep other paths than its own. */
enum candidates_source {
    /* Each file has one path. A file in use whose path is not listed keeps all files of its name. */
    FROM_LISTING,
    /* Any two paths may be one file. A file in use keeps all files of its name and size. */
    FROM_METADATA,
};

/* It lasts as long as the arena, and borrows the folder. */
struct deletion_candidates *candidates_in(struct arena *arena, enum candidates_source source,
                                          const char *scratch_dir, int64_t memory_bytes) NEVER_NULL;

/* An empty one of the same source and limits. */
struct deletion_candidates *candidates_like(struct arena *arena,
                                            const struct deletion_candidates *other) NEVER_NULL;

/* A file may be added twice, and under two spellings. */
enum status candidates_add(struct deletion_candidates *candidates, const struct listed_file *file,
                           struct error *err) MUST_CHECK;
int64_t candidates_count(const struct deletion_candidates *candidates);

/* In the order in which they were added. */
enum status candidates_each(const struct deletion_candidates *candidates, file_visitor *visit, void *context,
                            struct error *err) MUST_CHECK;

/* Calls candidates_keep() for every file in use. It is called once for each pass. */
typedef enum status candidates_keeper(void *context, struct deletion_candidates *candidates,
                                      struct error *err);

/* Visits each file that is not kept, once. Even an empty list has one pass. */
enum status candidates_filter(struct deletion_candidates *candidates, candidates_keeper *keep,
                              file_visitor *visit, void *context, struct error *err) MUST_CHECK;

/* The same, and it also visits those that are kept: each as often as it was added. */
enum status candidates_split(struct deletion_candidates *candidates, candidates_keeper *keep,
                             file_visitor *visit, file_visitor *visit_kept, void *context,
                             struct error *err) MUST_CHECK;

/* Marks a file as in use. If its path is not in the list, this returns false in the one pass that would have
 * found it. */
bool candidates_keep(struct deletion_candidates *candidates, const char *uri, int64_t size_bytes);

/* candidates_add() and candidates_keep() as visitors. */
enum status candidates_add_listed(void *candidates, const struct listed_file *file, struct error *err);
enum status candidates_add_visited(void *candidates, const char *uri, int64_t size_bytes, struct error *err);
enum status candidates_keep_visited(void *candidates, const char *uri, int64_t size_bytes, struct error *err);
