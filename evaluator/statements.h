/* Row-level statements in a table's history: MERGE, UPDATE, DELETE and overwrites. Such a statement fails at
 * its commit if a rewrite has replaced one of its files since it began, and it leaves no trace in the table
 * until that commit. So unless its engine reports it, the commits so far have to tell when one may be
 * running. Pure, and reads no file.
 *
 * - Appends by Sinter, Flink, Kafka Connect and Spark streaming never count as leading up to a statement.
 * - A gap of over 30 minutes between commits is a rest, and not the time that a statement took.
 * - A periodic statement that is late is awaited for a quarter of its interval, and an hour at most. */
#pragma once

#include "evaluator/configured_table.h"

/* Whether a rewrite could have failed the commit that made this snapshot. */
bool snapshot_is_statement(const struct snapshot *snapshot);

enum statement_activity {
    STATEMENTS_QUIET,
    STATEMENTS_RECENT,   /* their writer has committed within the quiet period */
    STATEMENTS_EXPECTED, /* they come at an interval, and the next may have begun */
    STATEMENTS_POSSIBLE, /* none has come yet, but the last inserts may lead up to the first */
    STATEMENTS_RUNNING,  /* an engine has reported one that is not committed yet */
};

struct statement_forecast {
    enum statement_activity activity;
    int64_t quiet_at_ms; /* if nothing more is committed */

    /* Unless they are quiet, how good a moment this is for a rewrite to commit. */
    bool just_committed; /* their writer has, so its next statement has probably not begun */
    bool safest_step;    /* no other step of its routine leaves much more time before a statement */
    int64_t poll_ms;     /* how soon to look again where one of these is false */
};

/* `last_statement_ms` is when the newest was committed, or 0. Its snapshot may have expired. `began_ms` is
 * when an engine last reported that one had begun, or 0. */
struct statement_forecast statements_forecast(const struct configured_table *configured,
                                              int64_t last_statement_ms, int64_t began_ms, int64_t now_ms);
