/* A compaction reserves its memory for a whole batch, but uses next to none while it waits for a download or
 * an upload. If it does little else than wait, the reservation goes back to the budget for each wait, so that
 * a slow or silent storage keeps no memory from other tables' jobs. */
#pragma once

#include "jobs/job.h"

/* The transfer queue's storage, whose transfers count as such waits for an engine with these options. */
const struct storage *idle_memory_storage(struct step *step, const struct engine_options *options,
                                          struct transfer_queue *transfers) NEVER_NULL;

/* transfer_queue_finish(), as such a wait. */
enum status idle_memory_finish(struct step *step, const struct engine_options *options,
                               struct transfer_queue *transfers, struct error *err) MUST_CHECK;

/* For the watchdog: takes the reservation of a step that mostly waits. */
void idle_memory_reclaim(struct step_state *state, int64_t now_us);
