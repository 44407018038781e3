/* The deletion vectors of a scan's data files, as a function that SQL can call. */
#pragma once

#include "engine/duckdb/duck.h"
#include "formats/iceberg/deletes.h"
#include "formats/puffin/deletion_vector.h"

/* Tells whether a row is deleted. It takes a set's number, the file's index in the scan's input and the row's
 * position, and gives NULL for a file that has no vector. */
#define VECTOR_FUNCTION "sinter_in_vector"

struct vector_set {
    struct deletion_vector **by_file;
    size_t count;
    int number; /* once an instance has it */
    const struct vector_set *next;
};

/* Whether a failure to read a file is the fault of that file, rather than of the storage or of memory. */
static inline bool status_blames_file(enum status status)
{
    return status == STATUS_CORRUPT || status == STATUS_UNSUPPORTED || status == STATUS_NOT_FOUND ||
           status == STATUS_INVALID;
}

struct vector_set *vector_set_new(struct arena *arena, size_t file_count) NEVER_NULL;

/* Finds one vector in the content of its Puffin file. */
enum status vector_parse_from(struct arena *arena, struct bytes puffin, const struct delete_file *deletes,
                              struct deletion_vector **vector, struct error *err) MUST_CHECK;

/* Reads the vectors among the delete files; *set is NULL if there are none. *culprit names a file that is at
 * fault. */
enum status vector_set_read(struct arena *arena, const struct storage *storage,
                            const struct planned_file *files, size_t count, const struct delete_set *deletes,
                            struct vector_set **set, const char **culprit, struct error *err) MUST_CHECK;

/* Adds a set to those that the instance borrows, and gives it its number. NULL removes them all. */
void duck_add_vectors(struct duck *duck, struct vector_set *set);
