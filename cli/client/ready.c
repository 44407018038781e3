/* `sinter ready`, for probes in an image that has no other HTTP client. */
#include "cli/commands.h"

#include "base/text.h"
#include "cli/client/calls.h"

static void print_stuck(const struct json *reply)
{
    long long rows = count_in(reply, "stuck-rows"), tables = count_in(reply, "stuck-tables");

    printf("The server is ready, but cannot flush %lld row%s of %lld table%s; see GET /api/v1/wal.\n", rows,
           text_plural(rows), tables, text_plural(tables));
}

static enum status probe(struct invocation *invocation, struct error *err)
{
    struct call call = {.path = "/readyz", .may_retry = flag_text(invocation, "retry-for") != NULL};
    struct json *reply;

    /* A server that is starting has never answered, and is waited for all the same. */
    invocation->reached_server = true;
    TRY(call_json(invocation, &invocation->arena, &call, &reply, err));
    if (flag_is_on(invocation, "json"))
        print_reply(reply);
    else if (count_in(reply, "stuck-tables") > 0)
        print_stuck(reply);
    else
        puts("The server is ready.");
    return STATUS_OK;
}

const struct command ready_command = {
    .name = "ready",
    .operands = "",
    .summary = "succeed if the server is up and takes rows",
    .details = "It needs no token. It says if some tables cannot be flushed, and fails if none can be.",
    .flags = FLAG_LISTS(FLAGS({"retry-for", "DURATION", "how long to wait for that, as after a start (0s)"}),
                        server_flags),
    .run = probe,
};
