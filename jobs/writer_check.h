/* An automatic job gives way to another writer that has appeared since the table was evaluated. It applies
 * the evaluator's rule (evaluator/writer_wait.h) to the head on which it builds each commit. A requested job
 * does not give way, so for one these functions always succeed. */
#pragma once

#include "evaluator/writer_wait.h"
#include "jobs/job.h"

/* Part of a job's state. The owner sets `work`, and leaves the rest zeroed. */
struct writer_check {
    enum automatic_work work;
    struct writer_memory memory;
    bool has_memory;
    bool gave_way;
    uint64_t checked_version; /* by writer_check_latest() */
};

/* STATUS_CANCELLED, with the reason, where the job may not commit on this version of the table. */
enum status writer_check(struct step *step, struct writer_check *check,
                         const struct configured_table *configured, struct error *err) MUST_CHECK;

/* The same for the table as it is now. Reads its metadata only if that has changed since the last call. */
enum status writer_check_latest(struct step *step, struct writer_check *check, struct error *err) MUST_CHECK;

/* If statements keep coming and max-deferral is nearly over, this blocks until a commit is least likely to
 * fail one of them, or until that time is up. Otherwise it returns at once. */
enum status writer_check_await_moment(struct step *step, struct writer_check *check,
                                      struct error *err) MUST_CHECK;
