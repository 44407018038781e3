/* How long each snapshot and ref of a table is kept (spec, "Snapshot Retention Policy").
 *
 * Each snapshot and ref gets the instant until which it is kept. The earliest of these sets the table's timer
 * for expiry. A snapshot is kept for as long as any of these holds:
 *  - A ref that is kept points to it. The main branch is always kept.
 *  - It is an ancestor on such a branch, within the branch's minimum count or maximum age.
 *  - A streaming writer that restarts would walk through it to find its last commit (markers.h).
 *  - It was a branch's head less than the grace period ago.
 *  - No ref that is kept leads to it, and it is within the table's maximum age. */
#pragma once

#include "formats/iceberg/table.h"

struct retention_policy {
    int64_t age_ms;        /* for branches without one of their own, and for snapshots that no ref leads to */
    int64_t min_count;     /* for branches without one of their own */
    int64_t min_age_ms;    /* any shorter age, a ref's own included, counts as this */
    int64_t marker_age_ms; /* for the newest commit of each streaming writer, and the ancestry to it */
    int64_t grace_ms;      /* unless 0, for a branch's former head, from when it was superseded */
    const char *marker_keys; /* the user's, as markers.h takes them */
};

struct retained_ref {
    const char *name;
    int64_t until_ms;
};

/* Each is kept up to and including its instant, which may be NEVER. */
struct retention {
    int64_t *until_ms; /* in the order of the table's snapshots */
    struct retained_ref *refs;
    size_t ref_count;
    int64_t next_ms; /* the first instant at which something has expired, or NEVER */
};

/* A malformed ref is STATUS_CORRUPT, and a bad `history.expire.max-ref-age-ms` STATUS_INVALID. */
enum status retention_compute(struct arena *arena, const struct table *table,
                              const struct retention_policy *policy, int64_t now_ms, struct retention *out,
                              struct error *err) MUST_CHECK;

/* STATUS_UNSUPPORTED unless `gc.enabled` lets the table's files be deleted. */
enum status retention_check_gc(const struct table *table, struct error *err) MUST_CHECK;
