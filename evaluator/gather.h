/* The summaries of all of a snapshot's manifests. Where reading them takes long, spare cores help. */
#pragma once

#include "evaluator/summary.h"

/* One summary for each manifest of the list, or NULL for one that is encrypted or has no live file. They last
 * as long as the reader's arena. A failure is that of the first manifest that cannot be read. */
enum status gather_summaries(struct manifest_reader *reader, const struct manifest_list *list,
                             struct summary_kind kind, enum cache_use use, const struct summary ***summaries,
                             struct error *err) MUST_CHECK;
