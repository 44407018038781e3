/* A compaction reserves its memory for a whole batch, but uses next to none while it waits for a download or
 * an upload. If it does little else than wait, the reservation goes back to the budget for each wait, so that
 * a slow or silent storage keeps no memory from other tables' jobs. */
#pragma once

#include "engine/engine.h"
#include "jobs/job.h"
#include "storage/transfer_queue.h"

/* The transfer queue's storage, whose transfers count as such waits for an engine with these options. */
const struct storage *idle_memory_storage(struct step *step, const struct engine_options *options,
                                          struct transfer_queue *transfers) NEVER_NULL;

/* transfer_queue_finish(), as such a wait. */
enum status idle_memory_finish(struct step *step, const struct engine_options *options,
                               struct transfer_queue *transfers, struct error *err) MUST_CHECK;
