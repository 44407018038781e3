/* The deletion vectors of a scan's data files, as a function that SQL can call. */
#pragma once

#include "engine/duckdb/duck.h"
#include "formats/iceberg/deletes.h"
#include "formats/puffin/deletion_vector.h"

/* Takes a set's number, a file's place and a row's position. NULL for a file that has no vector. */
#define VECTOR_FUNCTION "sinter_in_vector"

struct vector_set {
    struct deletion_vector **by_file;
    size_t count;
    int number; /* once an instance has it */
    const struct vector_set *next;
};

struct vector_set *vector_set_new(struct arena *arena, size_t file_count) NEVER_NULL;

/* Finds one vector in the content of its Puffin file. */
enum status vector_parse_from(struct arena *arena, struct bytes puffin, const struct delete_file *deletes,
                              struct deletion_vector **vector, struct error *err) MUST_CHECK;

/* Reads the vectors among the delete files; *set is NULL if there are none. *culprit names a file that is at
 * fault. */
enum status vector_set_read(struct arena *arena, const struct storage *storage,
                            const struct planned_file *files, size_t count, const struct delete_set *deletes,
                            struct vector_set **set, const char **culprit, struct error *err) MUST_CHECK;

/* The instance borrows the set until it is given NULL, which takes all away. */
void duck_add_vectors(struct duck *duck, struct vector_set *set);
