/* Whether a batch may be acknowledged: it can be flushed, queried and compacted within the memory limit. */
#pragma once

#include "evaluator/configured_table.h"
#include "wal/wal.h"

/* The table must be one that takes rows. `built_bytes` is at least what the batch's builder counted.
 * STATUS_UNSUPPORTED where the table is too wide for any row, and STATUS_OVERLOADED where fewer or smaller
 * rows would do. The message names the cause. */
enum status admission_check(const struct configured_table *configured, const struct wal_part *part,
                            size_t built_bytes, struct error *err) MUST_CHECK;
