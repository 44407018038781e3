/* Rewriting the next batch of a compaction's plan with a local engine. */
#pragma once

#include "jobs/job.h"

/* Rewrites the batch and commits it. It also succeeds, and leaves the batch for a later step, if there is no
 * scratch space for it now or if it turns out to need more than one worker's memory. */
enum status compaction_run_batch(struct step *step, const struct configured_table *configured,
                                 struct error *err) MUST_CHECK;
