/* Decides whether a posted batch may be acknowledged. Acknowledged rows cannot be taken back, so a batch is
 * refused if it could not be flushed, queried and compacted within the memory limit: if flushing it alone
 * would take more than row_memory_limit(), or if DuckDB could not hold rows of its shape. Any thread may
 * call. */
#pragma once

#include "evaluator/configured_table.h"
#include "wal/wal.h"

/* The table must be one that takes rows. `built_bytes` is the size that the batch's builder counted, or more.
 * STATUS_UNSUPPORTED where the table is too wide for any row, and STATUS_OVERLOADED where fewer or smaller
 * rows would do. The message names the cause. */
enum status admission_check(const struct configured_table *configured, const struct wal_part *part,
                            size_t built_bytes, struct error *err) MUST_CHECK;
