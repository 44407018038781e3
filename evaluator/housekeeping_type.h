/* The three types of housekeeping, and their names. */
#pragma once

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
enum housekeeping_type housekeeping_type_of(const char *name);

/* Its bit in a property's `stops`. */
unsigned housekeeping_bit(enum housekeeping_type type);
