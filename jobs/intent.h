/* Sending a commit so that its outcome is never lost: not to a missing reply, and not to a crash. */
#pragma once

#include "formats/iceberg/snapshot_draft.h"
#include "jobs/job.h"

struct intent {
    const struct json *commit;        /* NULL where there is nothing left to commit */
    const struct file_change *change; /* what it does */
    struct strings uris;              /* the new manifests and manifest list that it uses */
    bool last;                        /* the job has nothing more to do after it */
};

/* Builds the commit on the head that it is given. */
typedef enum status intent_builder(struct step *step, void *context, struct arena *arena,
                                   const struct table *head, struct intent *intent, struct error *err);

/* Builds, stores and sends a commit, again on a new head for as long as it only loses the race and the
 * `commit.retry.*` properties of `table` allow. One that lands is recorded in the job. After
 * STATUS_OUTCOME_UNKNOWN the job keeps its intent. */
enum status intent_commit(struct step *step, const struct table *table, intent_builder *build, void *context,
                          struct error *err) MUST_CHECK;

/* The same, where `head` has just been loaded and can serve the first attempt. */
enum status intent_commit_from(struct step *step, const struct table *head, intent_builder *build,
                               void *context, struct error *err) MUST_CHECK;

/* Adds a snapshot that has landed to the job's record, in one write with `change`. With `last` the job has
 * nothing more to do. */
enum status intent_record_snapshot(struct job *job, struct snapshot snapshot, bool last,
                                   const struct job_change *change, struct error *err) MUST_CHECK;

/* Settles what an earlier process left of the job. Loose files are removed only where the table proves that
 * no commit took them. */
enum status intent_recover(struct step *step, struct error *err) MUST_CHECK;
