/* Tables whose rows are accepted, and do not get flushed. Any thread may call. */
#pragma once

#include "wal/wal.h"

/* Makes the stream's report show this text as its failure, while its flush is still unfinished. NULL ends
 * that. */
void wal_set_stall(struct wal *wal, const char *uuid, const char *stall);

/* The tables that take rows although their last flush has failed or their present one has stalled. */
struct stuck_totals {
    int64_t tables;
    int64_t rows;
};

/* It visits every stream. */
struct stuck_totals wal_count_stuck(struct wal *wal);

/* Whether the log is half way to refusing rows, and not merely for those that are stuck or held. */
bool wal_is_filling(struct wal *wal);
