/* What the folder of a log in object storage holds, and whether that is all that it must hold. Nothing here
 * writes. */
#pragma once

#include "wal/log.h"
#include "wal/object_format.h"

struct listed_object {
    uint64_t number;
    int64_t size;
};

struct inventory {
    const struct object_site *site;
    struct arena arena;

    /* From inventory_list(). */
    struct listed_object *objects; /* in order, with the fences */
    size_t count;
    uint64_t highest;           /* that is listed, or is noted as the log's end */
    struct strings other_names; /* of empty objects that have no number */

    /* From inventory_check(). */
    uint64_t manifest; /* the number of the newest; below it only the frames in `runs` count. 0 for none */
    struct object_run *runs;
    size_t run_count;
    bool version_1;      /* the log was last written in that format, which has no manifests */
    bool needs_manifest; /* none describes the log as it is */
};

/* Replaces all that the inventory had, but for its site. The caller releases the arena. */
enum status inventory_list(struct inventory *inventory, struct error *err) MUST_CHECK;

/* STATUS_CORRUPT, with their names, if objects are missing and no operator has accepted that very loss. */
enum status inventory_check(struct inventory *inventory, struct error *err) MUST_CHECK;

/* Whether an object is left over from a trim that was cut short. */
bool inventory_is_trimmed(const struct inventory *inventory, uint64_t number);
