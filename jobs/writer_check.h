/* An automatic job gives way to a writer that has shown since the table was evaluated. A requested job does
 * not, so for one these always succeed. */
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

/* Where statements have not stopped and max-deferral is nearly over, blocks until a commit is least likely to
 * fail one, or that time is up. Costs nothing otherwise. */
enum status writer_check_await_moment(struct step *step, struct writer_check *check,
                                      struct error *err) MUST_CHECK;
