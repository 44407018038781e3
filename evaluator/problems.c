#include "evaluator/problems.h"

#include "evaluator/housekeeping_type.h"

static struct strings stopped_jobs(struct arena *arena, const struct property_problem *problem)
{
    struct strings types = {0};

    if (problem->stops & FOR_COMPACTION)
        strings_add(arena, &types, "compact");
    for (enum housekeeping_type type = 0; type < HOUSEKEEPING_TYPE_COUNT; type++) {
        if (problem->stops & housekeeping_bit(type))
            strings_add(arena, &types, housekeeping_type_names[type]);
    }
    return types;
}

const char *problem_explain(struct arena *arena, const struct property_problem *problem)
{
    struct strings types = stopped_jobs(arena, problem);
    struct buffer *text = buffer_in(arena);

    buffer_add_text(text, problem->message);
    for (size_t i = 0; i < types.count; i++)
        buffer_printf(text, "%s%s", i ? ", " : "; this stops ", types.items[i]);
    if (types.count == 0 && !problem->is_unknown)
        buffer_add_text(text, "; no job is stopped");
    return buffer_text(text);
}

static void put_property(struct arena *arena, struct json *item, const struct property_problem *problem)
{
    struct strings types = stopped_jobs(arena, problem);

    json_put_text(item, "reason-code", problem->is_unknown ? "unknown-property" : "bad-property");
    json_put_text(item, "reason", problem_explain(arena, problem));
    json_put_text(item, "property", problem->property);
    struct json *stops = json_put_array(item, "stops");

    for (size_t i = 0; i < types.count; i++)
        json_put_text(stops, NULL, types.items[i]);
}

static void put_file(struct arena *arena, struct json *item, const struct left_file *file)
{
    static const char *const codes[] = {[FAULT_LOSSY] = "lossy-rewrite",
                                        [FAULT_UNREADABLE] = "unreadable-data-file",
                                        [FAULT_DUPLICATE] = "duplicate-file",
                                        [FAULT_FORMAT] = "file-format"};

    json_put_text(item, "reason-code", codes[file->fault]);
    json_put_text(item, "reason", arena_printf(arena, "file %s is left alone: %s", file->path, file->reason));
    json_put_text(item, "path", file->path);
}

const char *problems_text(struct arena *arena, const struct configured_table *configured)
{
    const struct left_alone *set = left_alone_of(arena, configured->table);

    if (!set && configured->problems.count == 0)
        return NULL;
    struct json *list = json_new_array(arena);

    for (size_t i = 0; i < MIN(configured->problems.count, MAX_LISTED_PROBLEMS); i++)
        put_property(arena, json_put_object(list, NULL), &configured->problems.items[i]);
    for (size_t i = 0; set && i < MIN(set->count, MAX_LISTED_PROBLEMS); i++) {
        if (set->files[i].reason)
            put_file(arena, json_put_object(list, NULL), &set->files[i]);
    }
    return arena_strdup(arena, json_print(list));
}
