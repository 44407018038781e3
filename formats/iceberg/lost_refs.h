/* Brings back the tags and branches that a REST catalog has removed together with their snapshots.
 *
 * A commit can assert where the known refs point, but not that no ref was added. Iceberg's Java library drops
 * a ref whose snapshot is removed, so one that is made just before an expiry's commit is lost. The metadata
 * file that this commit replaced still has it. */
#pragma once

#include "formats/iceberg/table.h"

/* What a commit asked for. */
struct removal_request {
    const char *base_location;       /* of the metadata that it was made from */
    const struct json *snapshot_ids; /* an array */
    const struct json *ref_names;    /* an array */
};

/* Whether `head` has none of the snapshots. */
bool removal_has_landed(const struct table *head, const struct removal_request *request);

/* For a removal that has landed: sets *commit to the commit that restores on `head` the refs which it lost,
 * or to NULL if it lost none. `names` gets their names. A catalog takes no old snapshot back, so each ref
 * gets a new one with the same manifest list. A metadata file that cannot be read any more shows no loss. */
enum status lost_refs_restore(struct arena *arena, const struct table *head,
                              const struct removal_request *request, int64_t now_ms, struct json **commit,
                              struct strings *names, struct error *err) MUST_CHECK;
