/* The three kinds of housekeeping, and when each is next worth doing to a table. */
#pragma once

#include "evaluator/evaluation.h"
#include "formats/iceberg/retention.h"

/* In the order in which they run when all are due. */
enum housekeeping_type {
    HOUSEKEEPING_MANIFESTS,
    HOUSEKEEPING_EXPIRY,
    HOUSEKEEPING_ORPHANS,
    HOUSEKEEPING_TYPE_COUNT,
};

#define MANIFESTS_TYPE "rewrite-manifests"
#define EXPIRY_TYPE "expire-snapshots"
#define ORPHANS_TYPE "remove-orphans"

/* The types of their jobs. Ends with NULL. */
extern const char *const housekeeping_type_names[HOUSEKEEPING_TYPE_COUNT + 1];

/* HOUSEKEEPING_TYPE_COUNT for any other text. */
enum housekeeping_type housekeeping_type_of(const char *type);

/* No younger file is ever taken for an orphan. */
#define MIN_ORPHAN_AGE_MS (24 * 60 * 60 * 1000LL)

/* Zeroed, it is off. Every known table has three, so it is small. */
struct housekeeping_timing {
    /* From the metadata: when there is work; for orphans, when the last commit's leavings are old enough. */
    int64_t due_ms;
    int64_t began_ms;     /* of the last run */
    int32_t interval_s;   /* from the metadata: the least between two runs; 0 where it is off */
    int16_t failures;     /* in a row */
    uint16_t again_hours; /* after began_ms, when something that the run saw will be old enough; or 0 */
};

/* Sets the members that come from the metadata. */
void housekeeping_assess(const struct configured_table *configured, const struct evaluation *evaluation,
                         int64_t now_ms, struct housekeeping_timing timings[HOUSEKEEPING_TYPE_COUNT]);

/* When the next automatic run may start, or NEVER. */
int64_t housekeeping_next_ms(enum housekeeping_type housekeeping, const struct housekeeping_timing *timing);

struct retention_policy housekeeping_retention(const struct settings *settings);
int64_t housekeeping_orphan_age_ms(const struct settings *settings);

/* What keeps that job from running on the table. */
struct block housekeeping_block(const struct configured_table *configured,
                                enum housekeeping_type housekeeping);

/* Its bit in a property's `stops`. */
unsigned housekeeping_bit(enum housekeeping_type housekeeping);
