/* The last check before a table's files are deleted: no other known table may reach them. */
#pragma once

#include "jobs/housekeeping/deletion_candidates.h"
#include "tables/sharing.h"

struct shared_files_check {
    struct registry *registry;
    struct file_owner owner;
    enum catch_up depth;
    struct cancel *cancel; /* or NULL */
};

/* Adds those of *files that another table reaches to `shared`, and sets *files to the rest, which last as
 * long as the arena. It fails where another table may reach some of them, and cannot be read. */
enum status shared_files_take_out(const struct shared_files_check *check, struct arena *arena,
                                  struct deletion_candidates **files, struct deletion_candidates *shared,
                                  struct error *err) MUST_CHECK;
