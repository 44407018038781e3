/* How far a table's rows are flushed. The commit that adds the rows also sets the table property
 * sinter.wal.flushed, which holds the marks. Neither a rollback nor snapshot expiry undoes a property.
 *
 * The marks alone decide whether a flush has been committed. A flush checks them at each attempt, and reads
 * them back from the table before the log is trimmed. So no crash or lost reply flushes a row twice, or trims
 * one that the table lacks.
 *
 * Each start of Sinter is an epoch with a mark of its own. Otherwise a data directory that is restored from a
 * backup would use sequence numbers below the mark again, and its new rows would count as flushed.
 *
 * The property is a stored format. An epoch is written as 16 hexadecimal digits:
 *
 *     {"version": 1, "epochs": {EPOCH: [SEQUENCE, TIME_MS], ...}, "forgotten-ms": TIME_MS} */
#pragma once

#include "formats/iceberg/table.h"

#define MARKS_PROPERTY "sinter.wal.flushed"

enum {
    MAX_MARKS = 32,
    MAX_EPOCHS_IN_FLUSH = MAX_MARKS / 2,
};

/* A batch's position in the history of a log. In the table property it is that of the epoch's last flushed
 * batch. An epoch is never 0. */
struct mark {
    uint64_t epoch;
    int64_t sequence;
    int64_t time_ms;
};

struct marks {
    struct mark items[MAX_MARKS + MAX_EPOCHS_IN_FLUSH];
    size_t count;
    int64_t forgotten_ms; /* the time of the newest mark that has been dropped */
};

/* STATUS_CORRUPT for a property that cannot be read, and STATUS_UNSUPPORTED for one of a newer version. */
enum status marks_read(const struct table *table, struct marks *marks, struct error *err) MUST_CHECK;

/* Likewise, from the property's value, which may be NULL. */
enum status marks_parse(const char *text, struct marks *marks, struct error *err) MUST_CHECK;

enum flush_state {
    NOT_FLUSHED,
    FLUSHED,
    TOO_OLD_TO_TELL, /* its epoch's mark may have been dropped */
};

enum flush_state marks_judge(const struct marks *marks, const struct mark *batch);

/* Moves an epoch's mark on. Between two calls of marks_text() at most MAX_EPOCHS_IN_FLUSH may be new. */
void marks_advance(struct marks *marks, const struct mark *batch);

/* The property's value. Marks older than 30 days or beyond MAX_MARKS are dropped, but none that has moved
 * since `before`. */
const char *marks_text(struct arena *arena, struct marks *marks, const struct marks *before, int64_t now_ms);
