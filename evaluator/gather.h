/* Gets the summaries of all of a snapshot's manifests. If that takes over 2 ms, helper threads join in, as
 * far as a process-wide quota allows. They take manifests in order from one atomic counter, share nothing
 * else but the summary cache, and have ended when the call returns. */
#pragma once

#include "evaluator/summary.h"

/* One summary for each manifest of the list, or NULL for one that is encrypted or has no live file. They last
 * as long as the reader's arena. A failure is that of the first manifest that cannot be read. */
enum status gather_summaries(struct manifest_reader *reader, const struct manifest_list *list,
                             struct summary_kind kind, enum cache_use use, const struct summary ***summaries,
                             struct error *err) MUST_CHECK;
