/* What a version of a table proves about a commit that was sent earlier. A catalog may show only some of the
 * snapshots, and another tool may expire them, so a snapshot that is not listed may still have landed. */
#pragma once

#include "formats/iceberg/table.h"

enum commit_outcome {
    COMMIT_LANDED,
    COMMIT_OVERTAKEN, /* it has not landed, and never can */
    COMMIT_OPEN,      /* it has not landed, but a send that is still under way could */
    COMMIT_UNPROVEN,
};

/* `sent` is the snapshot that the commit adds. Where the listed snapshots cannot tell, this reads the current
 * manifest list. */
enum commit_outcome commit_outcome(const struct table *head, const struct snapshot *sent);

/* The snapshot that a commit adds, which borrows from it. Its time is not set. */
struct snapshot commit_sent_snapshot(const struct json *commit);

/* Whether the table lists every commit since that snapshot. Otherwise a commit may be missing from the list
 * while later snapshots still use its files. */
bool table_has_whole_history_since(const struct table *head, int64_t base_id);
