/* `sinter tables` and `sinter explain`. */
#include "cli/commands.h"

#include "base/text.h"
#include "base/units.h"
#include "base/url.h"
#include "cli/client/calls.h"
#include "cli/client/names.h"
#include "cli/client/pauses.h"
#include "cli/grid.h"
#include "cli/screen.h"

enum {
    DEFAULT_PARTITION_LIMIT = 50
};

static void add_note(struct buffer *notes, const char *note)
{
    if (*note)
        buffer_printf(notes, "%s%s", notes->size ? ", " : "", note);
}

/* The verdict's code, and whatever else wants attention. */
static const char *notes_on(struct arena *arena, const struct json *table)
{
    const char *waiting = text_in(json_get(table, "waiting"), "reason-code");
    bool paused = json_is_true(json_get(table, "paused")),
         observed = !json_is_true(json_get(table, "managed"));
    const struct json *wal = json_get(table, "wal");
    struct buffer *notes = buffer_in(arena);

    add_note(notes, text_in(json_get(table, "evaluation"), "reason-code"));
    add_note(notes, observed ? "observed" : "");
    add_note(notes, paused ? "paused" : "");
    add_note(notes, paused || observed ? "" : waiting);
    add_note(notes, json_length(json_get(table, "problems")) > 0 ? "problems" : "");
    add_note(notes, json_get(table, "refresh-error") ? "refresh-error" : "");
    if (json_get(wal, "held"))
        add_note(notes, "rows-held");
    else if (json_get(wal, "flush-error"))
        add_note(notes, "flush-error");
    return buffer_text(notes);
}

static void add_figures(struct grid *grid, const struct json *object)
{
    grid_printf(grid, "%lld", count_in(object, "data-files"));
    grid_printf(grid, "%lld", count_in(object, "delete-files"));
    grid_add(grid, units_size(count_in(object, "bytes")).text);
}

static void add_table(void *context, struct arena *arena, const struct json *table)
{
    struct grid *grid = context;

    grid_add(grid, text_in(table, "catalog"));
    grid_add(grid, table_in(arena, table));
    grid_add(grid, text_in(table, "status"));
    grid_printf(grid, "%lld", count_in(table, "health"));
    add_figures(grid, table);
    grid_printf(grid, "%lld", count_in(json_get(table, "wal"), "rows"));
    grid_add(grid, notes_on(arena, table));
}

static enum status list_tables(struct invocation *invocation, struct error *err)
{
    static const char *const titles[] = {"CATALOG",  "TABLE", "STATUS",     ">HEALTH", ">FILES",
                                         ">DELETES", ">SIZE", ">UNFLUSHED", "REASON",  NULL};
    struct grid *grid = grid_titled(&invocation->arena, titles);
    struct listing listing = {.path = API "/tables",
                              .query = buffer_in(&invocation->arena),
                              .member = "tables",
                              .visit = add_table,
                              .context = grid};

    TRY(flag_count(invocation, "limit", &listing.limit, err));
    TRY(check_catalog_flag(invocation, err));
    if (operand_at(invocation, 0))
        url_add_parameter(listing.query, "name",
                          table_unquoted(&invocation->arena, operand_at(invocation, 0)));
    pass_in_query(invocation, "catalog", listing.query);
    pass_in_query(invocation, "status", listing.query);
    pass_in_query(invocation, "sort", listing.query);
    if (flag_is_on(invocation, "json"))
        return print_list(invocation, &listing, err);
    TRY(call_list(invocation, &listing, err));
    grid_print(grid);
    return STATUS_OK;
}

const struct command tables_command = {
    .name = "tables",
    .operands = "[PATTERN]",
    .max_operands = 1,
    .summary = "list the tables that the server knows",
    .details = "PATTERN is a name or a shell pattern, such as 'sales.*'. Health runs from 0 to 100.",
    .flags = FLAG_LISTS(FLAGS({"catalog", "NAME", "only this catalog's"},
                              {"status", "STATUS", "only idle, pending, running or blocked ones"},
                              {"sort", "ORDER", "name; or, worst first, health, data-files or bytes (name)"},
                              {"limit", "N", "at most so many (all)"}),
                        server_flags),
    .run = list_tables,
};

static void add_fact(struct grid *grid, const char *label, const char *text)
{
    if (!*text)
        return;
    grid_add(grid, label);
    grid_add(grid, text);
}

static const char *reason_in(struct arena *arena, const struct json *object)
{
    if (!object)
        return "";
    return arena_printf(arena, "%s: %s", text_in(object, "reason-code"), text_in(object, "reason"));
}

static void add_pauses(struct grid *grid, struct arena *arena, const struct json *pauses)
{
    for (size_t i = 0; i < json_length(pauses); i++) {
        const char *scope = text_in(json_at(pauses, i), "scope");
        const char *label = text_equal(scope, "table") ? "paused" : arena_printf(arena, "%s paused", scope);

        add_fact(grid, label, pause_terms(arena, json_at(pauses, i)));
    }
}

static void add_backlog(struct grid *grid, struct arena *arena, const struct json *wal)
{
    if (count_in(wal, "rows") > 0)
        add_fact(grid, "unflushed",
                 arena_printf(arena, "%lld row%s, %s, since %s", count_in(wal, "rows"),
                              text_plural(count_in(wal, "rows")), units_size(count_in(wal, "bytes")).text,
                              time_in(arena, wal, "oldest-row-at")));
    add_fact(grid, "rows held", reason_in(arena, json_get(wal, "held")));
    add_fact(grid, "flush error", text_in(wal, "flush-error"));
}

static const char *housekeeping_status(struct arena *arena, const struct json *housekeeping)
{
    const char *next = time_in(arena, housekeeping, "next-at");

    if (!json_is_true(json_get(housekeeping, "enabled")))
        return "off";
    return *next ? arena_printf(arena, "due at %s", next) : "nothing due";
}

static void print_facts(struct arena *arena, const struct json *table)
{
    const struct json *evaluation = json_get(table, "evaluation");
    struct grid *grid = grid_new(arena, 2);

    add_fact(grid, "table", table_in(arena, table));
    add_fact(grid, "catalog", text_in(table, "catalog"));
    add_fact(grid, "status",
             arena_printf(arena, "%s, %s", text_in(table, "status"),
                          json_is_true(json_get(table, "managed")) ? "managed" : "observed only"));
    add_fact(grid, "verdict", reason_in(arena, evaluation));
    for (size_t i = 0; i < json_length(json_get(table, "problems")); i++)
        add_fact(grid, "problem", reason_in(arena, json_at(json_get(table, "problems"), i)));
    add_fact(grid, "waiting", reason_in(arena, json_get(table, "waiting")));
    if (!json_get(table, "pause"))
        add_fact(grid, "waits until", time_in(arena, json_get(table, "waiting"), "until"));
    add_pauses(grid, arena, json_get(table, "pauses"));
    add_fact(grid, "health", arena_printf(arena, "%lld of 100", count_in(table, "health")));
    add_fact(grid, "files",
             arena_printf(arena, "%lld data, %lld delete, %s", count_in(table, "data-files"),
                          count_in(table, "delete-files"), units_size(count_in(table, "bytes")).text));
    add_fact(grid, "snapshot", text_in(table, "snapshot-id"));
    add_fact(grid, "evaluated", time_in(arena, evaluation, "evaluated-at"));
    add_fact(grid, "looks again", time_in(arena, evaluation, "next-at"));
    add_fact(grid, "refresh error", text_in(table, "refresh-error"));
    add_backlog(grid, arena, json_get(table, "wal"));
    for (struct json_member type = {0}; json_next(json_get(table, "housekeeping"), &type);)
        add_fact(grid, type.key, housekeeping_status(arena, type.value));
    grid_print(grid);
}

/* Partitions that need work are shown first, so up to `limit` of them and of the others are kept. */
struct partitions {
    int64_t limit;
    int64_t count;
    struct json *needed, *others;
};

static void keep_partition(void *context, struct arena *arena, const struct json *partition)
{
    struct partitions *partitions = context;
    struct json *kind = json_is_true(json_get(partition, "needed")) ? partitions->needed : partitions->others;

    (void)arena;
    partitions->count++;
    if (!partitions->limit || (int64_t)json_length(kind) < partitions->limit)
        json_put_copy(kind, NULL, partition);
}

static void print_partitions(struct arena *arena, const struct partitions *partitions)
{
    static const char *const titles[] = {"PARTITION",   ">FILES", ">DELETES", ">SIZE", ">ROWS",
                                         ">UNDERSIZED", "DUE",    "REASON",   NULL};
    struct grid *grid = grid_titled(arena, titles);
    int64_t shown = partitions->limit ? MIN(partitions->limit, partitions->count) : partitions->count;
    size_t needed = json_length(partitions->needed);

    for (size_t i = 0; i < (size_t)shown; i++) {
        const struct json *partition =
            i < needed ? json_at(partitions->needed, i) : json_at(partitions->others, i - needed);

        grid_add(grid,
                 *text_in(partition, "partition") ? text_in(partition, "partition") : "(unpartitioned)");
        add_figures(grid, partition);
        grid_printf(grid, "%lld", count_in(partition, "records"));
        grid_printf(grid, "%lld", count_in(partition, "undersized-files"));
        grid_add(grid, i < needed ? "yes" : "no");
        grid_add(grid, reason_in(arena, partition));
    }
    putchar('\n');
    grid_print(grid);
    if (shown < partitions->count)
        printf("and %lld more; --limit 0 shows all\n", (long long)(partitions->count - shown));
}

/* Where a blocked table's partitions cannot be read, its verdict has the reason. */
static bool is_explained(const struct json *table, enum status status)
{
    return status == STATUS_OK ||
           (status == STATUS_INVALID && text_equal(text_in(table, "status"), "blocked"));
}

static enum status print_explanation(struct invocation *invocation, struct listing *listing,
                                     const struct json *table, struct error *err)
{
    struct buffer *items = buffer_in(&invocation->arena), *out = buffer_in(&invocation->arena);
    enum status status = call_list_json(invocation, listing, items, err);

    if (!is_explained(table, status))
        return status;
    buffer_printf(out, "{\"table\":%s,\"partitions\":%s}", json_print(table),
                  status == STATUS_OK ? buffer_text(items) : "null");
    screen_json(buffer_bytes(out));
    return STATUS_OK;
}

static enum status explain(struct invocation *invocation, struct error *err)
{
    struct arena *arena = &invocation->arena;
    struct partitions partitions = {DEFAULT_PARTITION_LIMIT, 0, json_new_array(arena), json_new_array(arena)};
    struct json *table;
    const char *path;

    TRY(flag_count(invocation, "limit", &partitions.limit, err));
    TRY(table_path(invocation, operand_at(invocation, 0), &path, err));
    struct call call = {.path = path};
    struct listing listing = {.path = arena_printf(arena, "%s/partitions", path),
                              .member = "partitions",
                              .visit = keep_partition,
                              .context = &partitions};

    if (flag_is_on(invocation, "refresh"))
        call = (struct call){.method = "POST", .path = arena_printf(arena, "%s/refresh?rescan=true", path)};
    TRY(call_json(invocation, arena, &call, &table, err));
    if (flag_is_on(invocation, "json"))
        return print_explanation(invocation, &listing, table, err);
    print_facts(arena, table);
    enum status status = call_list(invocation, &listing, err);

    if (status == STATUS_OK && partitions.count > 0)
        print_partitions(arena, &partitions);
    return is_explained(table, status) ? STATUS_OK : status;
}

const struct command explain_command = {
    .name = "explain",
    .operands = "TABLE",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "say what a table needs and why, by partition",
    .details = "The verdict is that of the last evaluation. The partitions are read now, and those that\n"
               "are due come first.",
    .flags = FLAG_LISTS(FLAGS({"refresh", NULL, "evaluate the table anew first, which may start a job"},
                              {"limit", "N", "partitions to show, or 0 for all; --json has all (50)"}),
                        catalog_flags, server_flags),
    .run = explain,
};
