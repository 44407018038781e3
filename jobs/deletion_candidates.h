/* A list of files that may be deleted, from which those in use are sifted out. The list lies in scratch once
 * it is long, and a sifting that would not fit in memory takes several passes.
 *
 * Files are compared by hashes, and a collision only ever keeps a file. One thread at a time. */
#pragma once

#include "storage/storage.h"

struct sieve;

/* Where the list's paths come from. A link, a doubled slash or a bucket's alias gives one file several paths,
 * so a file in use spares more than its own. */
enum sieve_source {
    FROM_LISTING,  /* each file has one path; one in use that is not listed spares all of its name */
    FROM_METADATA, /* any two paths may be one file; one in use spares all of its name and size */
};

/* It lasts as long as the arena, and borrows the folder. */
struct sieve *sieve_in(struct arena *arena, enum sieve_source source, const char *scratch_dir,
                       int64_t memory_bytes) NEVER_NULL;

/* An empty one of the same source and limits. */
struct sieve *sieve_like(struct arena *arena, const struct sieve *other) NEVER_NULL;

/* A file may be added twice, and under two spellings. */
enum status sieve_add(struct sieve *sieve, const struct listed_file *file, struct error *err) MUST_CHECK;
int64_t sieve_count(const struct sieve *sieve);

/* In the order in which they were added. */
enum status sieve_each(const struct sieve *sieve, file_visitor *visit, void *context,
                       struct error *err) MUST_CHECK;

/* Calls sieve_spare() for every file in use. It is called once for each pass. */
typedef enum status sieve_sparer(void *context, struct sieve *sieve, struct error *err);

/* Visits each file that is not spared, once. An empty sieve still has one pass. */
enum status sieve_sift(struct sieve *sieve, sieve_sparer *spare, file_visitor *visit, void *context,
                       struct error *err) MUST_CHECK;

/* The same, and it also visits those that are spared: each as often as it was added. */
enum status sieve_split(struct sieve *sieve, sieve_sparer *spare, file_visitor *visit,
                        file_visitor *visit_spared, void *context, struct error *err) MUST_CHECK;

/* Returns false in the one pass that would have found the file, if its path is not in the list. */
bool sieve_spare(struct sieve *sieve, const char *uri, int64_t size_bytes);

/* sieve_add() and sieve_spare() as visitors. */
enum status sieve_add_listed(void *sieve, const struct listed_file *file, struct error *err);
enum status sieve_add_visited(void *sieve, const char *uri, int64_t size_bytes, struct error *err);
enum status sieve_spare_visited(void *sieve, const char *uri, int64_t size_bytes, struct error *err);
