/* The last eighth of the backlog, and of its index, is kept for tables whose flushes work. So the rows that
 * pile up for a failing table never cause a healthy one to be refused. */
#pragma once

#include "wal/index.h"

/* Needs the lock, and the append's `bytes`. STATUS_OVERLOADED if one of its tables may not use the room that
 * is left. */
enum status backlog_share_check(struct wal *wal, struct wal_append *append, struct error *err) MUST_CHECK;

/* Must be called after each change of the stream's `failure`. */
void backlog_share_recount(struct wal *wal, struct stream *stream);

/* Whether the log is half way to refusing rows, and so much can be flushed that this is worth doing early. */
bool backlog_is_filling(const struct wal *wal);
