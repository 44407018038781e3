/* `sinter jobs` and `sinter cancel`. */
#include "cli/commands.h"

#include "base/text.h"
#include "base/url.h"
#include "cli/client/calls.h"
#include "cli/client/job_report.h"
#include "cli/client/names.h"
#include "cli/screen.h"

enum {
    DEFAULT_LIMIT = 20
};

static const char *const filters[] = {"catalog", "type", "state", "since"};

static enum status list_jobs(struct invocation *invocation, struct error *err)
{
    struct arena *arena = &invocation->arena;
    struct grid *grid = job_grid(arena);
    struct listing listing = {.path = API "/jobs",
                              .query = buffer_in(arena),
                              .member = "jobs",
                              .limit = DEFAULT_LIMIT,
                              .visit = job_add_row,
                              .context = grid};

    if (flag_is_on(invocation, "wait") || flag_is_on(invocation, "files"))
        return blame_usage(invocation, error_set(err, STATUS_INVALID, "--wait and --files need a job's ID"));
    TRY(flag_count(invocation, "limit", &listing.limit, err));
    TRY(check_catalog_flag(invocation, err));
    for (size_t i = 0; i < COUNT_OF(filters); i++)
        pass_in_query(invocation, filters[i], listing.query);
    if (flag_text(invocation, "table"))
        url_add_parameter(listing.query, "table", table_unquoted(arena, flag_text(invocation, "table")));
    if (flag_is_on(invocation, "json"))
        return print_list(invocation, &listing, err);
    TRY(call_list(invocation, &listing, err));
    grid_print(grid);
    if (listing.more)
        puts("and more; --limit 0 shows all");
    return STATUS_OK;
}

static enum status show_jobs(struct invocation *invocation, struct error *err)
{
    const char *id = operand_at(invocation, 0);
    bool waits = flag_is_on(invocation, "wait");
    struct json *job;

    if (!id)
        return list_jobs(invocation, err);
    TRY(call_json(invocation, &invocation->arena, &(struct call){.path = job_path(&invocation->arena, id)},
                  &job, err));
    if (waits)
        TRY(job_await(invocation, &job, err));
    TRY(job_print(invocation, job, err));
    return waits ? job_check(job, err) : STATUS_OK;
}

const struct command jobs_command = {
    .name = "jobs",
    .operands = "[ID]",
    .max_operands = 1,
    .summary = "list jobs, or show one",
    .details = "The newest come first.",
    .flags = FLAG_LISTS(
        FLAGS({"catalog", "NAME", "only this catalog's"}, {"table", "TABLE", "only this table's"},
              {"type", "TYPE", "compact, flush, expire-snapshots, remove-orphans or rewrite-manifests"},
              {"state", "STATE", "queued, running, succeeded, failed or cancelled"},
              {"since", "TIME", "a time, or a duration such as 12h"}, {"limit", "N", "or 0 for all (20)"},
              {"wait", NULL, "with an ID: wait for the end, and fail unless the job succeeds"},
              {"files", NULL, "with an ID: list the job's files"}),
        retry_flags, server_flags),
    .run = show_jobs,
};

static enum status cancel(struct invocation *invocation, struct error *err)
{
    struct arena *arena = &invocation->arena;
    const char *path = arena_printf(arena, "%s/cancel", job_path(arena, operand_at(invocation, 0)));
    struct json *job;

    TRY(call_json(invocation, arena, &(struct call){.method = "POST", .path = path}, &job, err));
    if (flag_is_on(invocation, "wait")) {
        TRY(job_await(invocation, &job, err));
        TRY(job_print(invocation, job, err));
        if (text_equal(text_in(job, "state"), "cancelled"))
            return STATUS_OK;
        return error_set(err, STATUS_CONFLICT, "job %s %s before it could be cancelled", text_in(job, "id"),
                         text_in(job, "state"));
    }
    if (flag_is_on(invocation, "json"))
        print_reply(job);
    else
        screen_line(stdout, "Job %s is %s.", text_in(job, "id"),
                    text_equal(text_in(job, "state"), "cancelled") ? "cancelled" : "asked to stop");
    return STATUS_OK;
}

const struct command cancel_command = {
    .name = "cancel",
    .operands = "ID",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "stop a job",
    .details = "Its commits so far stay, and its table's automatic jobs back off.",
    .flags = FLAG_LISTS(FLAGS({"wait", NULL, "wait for the end, and fail if the job ends in another way"}),
                        retry_flags, server_flags),
    .run = cancel,
};
