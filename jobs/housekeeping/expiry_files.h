/* Which files an expiry deletes: those that only the expired snapshots reach, and that are the table's own.
 */
#pragma once

#include "formats/iceberg/reach.h"
#include "jobs/housekeeping/deletion.h"

struct expiry_files {
    struct reach *kept; /* of the snapshots that remain */
    struct deletion_candidates *unreached;
};

/* Before the commit. Adds the files that only the expiring snapshots reach, and those that earlier jobs have
 * left undeleted. `expiring` has a flag for each snapshot. */
enum status expiry_files_list(struct job *job, struct arena *arena, const struct expiry_files *files,
                              const struct table *table, const bool *expiring, struct error *err) MUST_CHECK;

/* After the commit. Sets *unreached to the listed files that this later version does not reach either. */
enum status expiry_files_confirm(struct job *job, struct arena *arena, const struct expiry_files *files,
                                 const struct table *table, struct deletion_candidates **unreached,
                                 struct error *err) MUST_CHECK;

/* Divides the files that the table does not reach into those to delete and those that belong to others. */
enum status expiry_files_sort(struct step *step, struct arena *arena,
                              const struct configured_table *configured,
                              struct deletion_candidates *unreached, struct deletion_list *list,
                              struct error *err) MUST_CHECK;
