/* A request that waits until its table has every row that was acknowledged before it. */
#pragma once

#include "service/iceberg-rest/call.h"

/* Goes on with `on_flushed`, at once or later, or else with `on_failure`, which finds the cause in its `err`.
 */
enum status flush_wait_begin(struct call *call, call_handler *on_flushed, call_handler *on_failure,
                             struct error *err) MUST_CHECK;

/* Whether there was anything to wait for. */
bool flush_wait_found_rows(const struct call *call);

static inline bool has_rows_to_flush(struct stream_report stream)
{
    return stream.rows > stream.set_aside_rows;
}
