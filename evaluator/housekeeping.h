/* The three kinds of housekeeping, and when each is next worth doing to a table. */
#pragma once

#include "evaluator/evaluation.h"
#include "formats/iceberg/retention.h"

/* In the order in which they run when all are due. */
enum chore {
    CHORE_MANIFESTS,
    CHORE_EXPIRY,
    CHORE_ORPHANS,
    CHORE_COUNT,
};

#define MANIFESTS_TYPE "rewrite-manifests"
#define EXPIRY_TYPE "expire-snapshots"
#define ORPHANS_TYPE "remove-orphans"

/* The types of their jobs. Ends with NULL. */
extern const char *const chore_types[CHORE_COUNT + 1];

/* CHORE_COUNT for any other text. */
enum chore chore_of_type(const char *type);

/* No younger file is ever taken for an orphan. */
#define LEAST_ORPHAN_AGE_MS (24 * 60 * 60 * 1000LL)

/* Zeroed, it is off. Every known table has three, so it is small. */
struct chore_timing {
    /* From the metadata: when there is work; for orphans, when the last commit's leavings are old enough. */
    int64_t due_ms;
    int64_t began_ms;     /* of the last run */
    int32_t interval_s;   /* from the metadata: the least between two runs; 0 where it is off */
    int16_t failures;     /* in a row */
    uint16_t again_hours; /* after began_ms, when something that the run saw will be old enough; or 0 */
};

/* Sets the members that come from the metadata. */
void chores_assess(const struct subject *subject, const struct evaluation *evaluation, int64_t now_ms,
                   struct chore_timing timings[CHORE_COUNT]);

/* When the next automatic run may start, or NEVER. */
int64_t chore_next_ms(enum chore chore, const struct chore_timing *timing);

struct retention_policy chore_retention(const struct settings *settings);
int64_t chore_orphan_age_ms(const struct settings *settings);

/* What keeps that job from running on the table. */
struct block chore_block(const struct subject *subject, enum chore chore);

/* Its bit in a property's `stops`. */
unsigned chore_bit(enum chore chore);
