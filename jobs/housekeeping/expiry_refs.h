/* A ref that another writer makes while its snapshot is being expired can be removed with that snapshot. This
 * restores such refs: see formats/iceberg/lost_refs.h. */
#pragma once

#include "jobs/job.h"

/* The member of an expiry's intent that has the location of the metadata which the commit was made from. Only
 * a commit that can lose a ref has it, and only until that has been looked into. */
#define EXPIRY_INTENT_BASE "base"

#define EXPIRY_INTENT_DEPTH 4

/* Call it once a commit may have landed, and before the load that decides what is deleted. Where a ref cannot
 * be restored, it empties the job's list of files to delete, and fails. */
enum status expiry_restore_refs(struct step *step, struct error *err) MUST_CHECK;
