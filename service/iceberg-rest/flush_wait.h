/* A request that waits until its table has every row that was acknowledged before it.
 *
 * States:
 *     checking   on a thread of the catalog's pool, it compares the table with the log.
 *     waiting    it is suspended and has no thread. It joins the table's unfinished flush or starts one, so
 *                requests that come together share a flush. When that flush ends, it checks again.
 *     done       it goes on with one of its two handlers.
 *
 * Invariants:
 * - The first check fixes the last row that is needed, so a request never waits for rows that were posted
 *   later.
 * - It never waits for held rows, since it may take an engine's statement to mend their table.
 * - It waits no longer than the catalog's timeout. The flush waits for other clients' statements
 *   (jobs/statements.h) for half of that at most.
 * - After two failed flushes in a row, requests start another only every ten seconds, or once the table has
 *   changed.
 *
 * A request that finds rows to wait for also delays the table's automatic compaction, since a statement may
 * follow.
 *
 * Locks: none of its own. The end of a flush is reported under the scheduler's lock, and only queues the
 * request. */
#pragma once

#include "service/iceberg-rest/call.h"

/* Goes on with `on_flushed`, at once or later. If the rows cannot be flushed, goes on with `on_failure`,
 * whose `err` then holds the failure. */
enum status flush_wait_begin(struct call *call, call_handler *on_flushed, call_handler *on_failure,
                             struct error *err) MUST_CHECK;

/* Whether there was anything to wait for. */
bool flush_wait_found_rows(const struct call *call);

static inline bool has_rows_to_flush(struct stream_report stream)
{
    return stream.rows > stream.set_aside_rows;
}
