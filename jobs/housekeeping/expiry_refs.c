#include "jobs/housekeeping/expiry_refs.h"

#include "base/clock.h"
#include "base/log.h"
#include "formats/iceberg/lost_refs.h"
#include "formats/iceberg/retry_policy.h"
#include "jobs/housekeeping/deletion.h"

struct restoring {
    struct step *step;
    struct removal_request request;
    struct retry_policy policy;
    bool has_landed;     /* the expiry's commit */
    const char *missing; /* the name of a ref that is lost, in the step's arena; or NULL */
};

static void report(struct job *job, const struct strings *names)
{
    for (size_t i = 0; i < names->count; i++) {
        log_warning("job %s restored the ref %s", job->row.id, names->items[i]);
        deletion_warn(job, arena_printf(&job->arena,
                                        "the ref %s was made while its snapshot was being expired, and now "
                                        "names a new snapshot with the same files",
                                        names->items[i]));
    }
}

static enum status attempt(struct restoring *restoring, struct arena *arena, struct error *err)
{
    struct step *step = restoring->step;
    struct strings names = {0};
    struct table *head;
    struct json *commit;

    TRY(step_load_head(step, arena, &head, err));
    restoring->policy = commit_retry_policy(head);
    restoring->has_landed = removal_has_landed(head, &restoring->request);
    if (!restoring->has_landed)
        return STATUS_OK;
    TRY(lost_refs_restore(arena, head, &restoring->request, clock_now_ms(), &commit, &names, err));
    if (!commit)
        return STATUS_OK;
    restoring->missing = arena_strdup(&step->arena, names.items[0]);
    TRY(catalog_commit(step->catalog->client, step->job->row.name, head, commit, err));
    report(step->job, &names);
    return STATUS_OK;
}

/* After a lost reply the next attempt finds the refs in place, or not. */
static enum status keep_trying(struct restoring *restoring, struct error *err)
{
    for (int64_t retry = 0;; retry++) {
        struct arena arena = {0};
        enum status status = attempt(restoring, &arena, err);

        arena_release(&arena);
        bool may_retry = status == STATUS_CONFLICT || status == STATUS_OUTCOME_UNKNOWN;

        if (!may_retry || retry > restoring->policy.retries)
            return status;
        TRY(cancel_sleep(&restoring->step->job->cancel, retry_wait_ms(&restoring->policy, retry), err));
    }
}

enum status expiry_restore_refs(struct step *step, struct error *err)
{
    struct job *job = step->job;
    struct json *intent;

    if (!job->row.intent)
        return STATUS_OK;
    TRY(json_parse(&step->arena, bytes_of_text(job->row.intent), EXPIRY_INTENT_DEPTH, &intent, err));
    struct restoring restoring = {.step = step,
                                  .request = {json_get_text(intent, EXPIRY_INTENT_BASE),
                                              json_get(intent, "snapshot-ids"), json_get(intent, "refs")}};

    if (!restoring.request.base_location)
        return STATUS_OK;
    enum status status = keep_trying(&restoring, err);

    if (status != STATUS_OK && restoring.missing) {
        /* The list is emptied, because the next job would take it over and know nothing of the ref. */
        TRY(deletion_store(
            job,
            (struct deletion_list){.to_delete = deletion_candidates_new(job, &step->arena, FROM_METADATA)},
            err));
        return error_recast(err, STATUS_INVALID,
                            "the ref %s was made while its snapshot was being expired, and could not be "
                            "restored; no file is deleted",
                            restoring.missing);
    }
    if (status != STATUS_OK || !restoring.has_landed)
        return status;
    json_remove(intent, EXPIRY_INTENT_BASE);
    job_set_intent(job, json_print(intent));
    return job_save(job, err);
}
