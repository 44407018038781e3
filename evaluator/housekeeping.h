/* When each type of housekeeping is next worth running on a table. Pure. */
#pragma once

#include "evaluator/evaluation.h"
#include "evaluator/housekeeping_type.h"
#include "formats/iceberg/retention.h"

/* No younger file is ever taken for an orphan. */
#define MIN_ORPHAN_AGE_MS (24 * 60 * 60 * 1000LL)

/* A zeroed timing is off. Every known table has one for each type, so the members are kept narrow. */
struct housekeeping_timing {
    /* From the metadata: when there is work. For orphans, that is when files that the last commit may have
     * left behind are old enough to delete. */
    int64_t due_ms;
    int64_t began_ms;     /* of the last run */
    int32_t interval_s;   /* from the metadata: the shortest time between two runs; 0 for off */
    int16_t failures;     /* in a row */
    uint16_t again_hours; /* from began_ms until a file that the run kept is old enough; or 0 */
};

/* Sets the members that come from the metadata. */
void housekeeping_assess(const struct configured_table *configured, const struct evaluation *evaluation,
                         int64_t now_ms, struct housekeeping_timing timings[HOUSEKEEPING_TYPE_COUNT]);

/* When the next automatic run may start, or NEVER. */
int64_t housekeeping_next_ms(enum housekeeping_type type, const struct housekeeping_timing *timing);

struct retention_policy housekeeping_retention(const struct settings *settings);
int64_t housekeeping_orphan_age_ms(const struct settings *settings);

/* What keeps that job from running on the table. */
struct block housekeeping_block(const struct configured_table *configured, enum housekeeping_type type);
