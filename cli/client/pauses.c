/* `sinter pause` and `sinter resume`. */
#include "cli/commands.h"

#include "base/text.h"
#include "cli/client/calls.h"
#include "cli/client/names.h"
#include "cli/client/pauses.h"
#include "cli/screen.h"

#define SCOPES "That is for a TABLE, for a whole --catalog, or with neither for everything.\n"

static const struct flag scope_flags[] = {{"catalog", "NAME", "the table's, or the one that is meant"}, {0}};

const char *pause_terms(struct arena *arena, const struct json *pause)
{
    const char *until = time_in(arena, pause, "until"), *reason = text_in(pause, "reason");

    return arena_printf(arena, "until %s%s%s", *until ? until : "resumed", *reason ? ": " : "", reason);
}

/* `scope` is set to a name for people. */
static enum status post(struct invocation *invocation, const char *action, const struct json *body,
                        const char **scope, struct json **reply, struct error *err)
{
    struct arena *arena = &invocation->arena;
    const char *table = operand_at(invocation, 0), *catalog = flag_text(invocation, "catalog"), *path = API;

    *scope = "Everything";
    if (table) {
        TRY(table_path(invocation, table, &path, err));
        *scope = arena_printf(arena, "Table %s", table);
    } else if (catalog) {
        path = catalog_path(arena, catalog);
        *scope = arena_printf(arena, "Catalog %s", catalog);
    }
    return call_json(
        invocation, arena,
        &(struct call){.method = "POST", .path = arena_printf(arena, "%s/%s", path, action), .json = body},
        reply, err);
}

static enum status pause_jobs(struct invocation *invocation, struct error *err)
{
    struct json *body = json_new_object(&invocation->arena), *reply;
    const char *scope;

    pass_text(invocation, "for", body);
    pass_text(invocation, "reason", body);
    pass_switch(invocation, "cancel-running", body);
    TRY(post(invocation, "pause", body, &scope, &reply, err));
    const char *until = time_in(&invocation->arena, json_get(reply, "pause"), "until");

    if (flag_is_on(invocation, "json"))
        print_reply(reply);
    else if (json_is_true(json_get(reply, "paused")))
        screen_line(stdout, "%s is paused until %s.", scope, *until ? until : "it is resumed");
    else
        screen_line(stdout, "%s is not paused.", scope);
    return STATUS_OK;
}

const struct command pause_command = {
    .name = "pause",
    .operands = "[TABLE]",
    .max_operands = 1,
    .summary = "hold automatic jobs",
    .details = SCOPES "A pause outlasts restarts. Flushes and requested jobs go on.",
    .flags = FLAG_LISTS(FLAGS({"for", "DURATION", "such as 2h (until a resume)"},
                              {"reason", "TEXT", "for whoever finds the pause"},
                              {"cancel-running", NULL, "also cancel the queued and running jobs"}),
                        scope_flags, server_flags),
    .run = pause_jobs,
};

/* One line for each wider pause, with the command that ends it. */
static void print_remaining(struct arena *arena, const struct json *reply)
{
    const struct json *pauses = json_get(reply, "pauses");

    for (size_t i = 0; i < json_length(pauses); i++) {
        const struct json *pause = json_at(pauses, i);
        const char *catalog = text_in(reply, "catalog"), *terms = pause_terms(arena, pause);

        if (text_equal(text_in(pause, "scope"), "catalog"))
            screen_line(stdout,
                        "It is still paused with catalog %s (%s); `sinter resume --catalog %s` lifts that.",
                        catalog, terms, catalog);
        else
            screen_line(stdout, "It is still paused with everything (%s); `sinter resume` lifts that.",
                        terms);
    }
}

static enum status resume_jobs(struct invocation *invocation, struct error *err)
{
    struct json *reply;
    const char *scope;

    TRY(post(invocation, "resume", NULL, &scope, &reply, err));
    if (flag_is_on(invocation, "json")) {
        print_reply(reply);
        return STATUS_OK;
    }
    const struct json *lifted = json_get(reply, "lifted");

    if (lifted)
        screen_line(stdout, "%s: its pause is lifted (it was %s).", scope,
                    pause_terms(&invocation->arena, lifted));
    else
        screen_line(stdout, "%s had no pause of its own.", scope);
    print_remaining(&invocation->arena, reply);
    if (!operand_at(invocation, 0))
        screen_line(stdout, "Pauses of single %s stay.",
                    flag_text(invocation, "catalog") ? "tables" : "catalogs and tables");
    return STATUS_OK;
}

const struct command resume_command = {
    .name = "resume",
    .operands = "[TABLE]",
    .max_operands = 1,
    .summary = "end a pause",
    .details = SCOPES "Each pause needs its own resume. A table's also ends its back-off.",
    .flags = FLAG_LISTS(scope_flags, server_flags),
    .run = resume_jobs,
};
