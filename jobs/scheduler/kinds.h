/* The list of the kinds of jobs. */
#pragma once

#include "jobs/job.h"

/* A type that is not known is taken for a compaction's. */
const struct job_kind *kinds_find(const char *type) NEVER_NULL;

/* An automatic job of whichever housekeeping kind is due first, with its table's lock; or NULL. */
struct job *kinds_take_due_housekeeping(const struct job_context *context);
