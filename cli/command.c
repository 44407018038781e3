#include "cli/command.h"

#include "base/text.h"
#include "base/units.h"

#include <ctype.h>

#define FOR_EACH_FLAG(flag, command)                                                                         \
    for (const struct flag *const *list = (command)->flags; *list; list++)                                   \
        for (const struct flag *flag = *list; flag->name; flag++)

static enum status find_flag(struct arena *arena, const struct command *command, const char *spelled,
                             const struct flag **found, struct error *err)
{
    struct strings known = {0};

    FOR_EACH_FLAG(flag, command)
    {
        strings_add(arena, &known, arena_printf(arena, "--%s", flag->name));
        if (text_equal(spelled, known.items[known.count - 1]))
            *found = flag;
    }
    strings_add(arena, &known, NULL);
    return text_check_word("flag", spelled, known.items, err);
}

/* Takes the next argument too, where that is the flag's value. */
static enum status parse_flag(const struct command *command, char ***at, struct invocation *invocation,
                              struct error *err)
{
    const char *argument = **at, *next = (*at)[1];
    size_t size = strcspn(argument, "=");
    const char *spelled = arena_strndup(&invocation->arena, argument, size);
    const char *value = argument[size] ? argument + size + 1 : NULL;
    const struct flag *flag = NULL;
    bool on = true;

    if (find_flag(&invocation->arena, command, spelled, &flag, err) != STATUS_OK || !flag)
        return STATUS_INVALID;
    if (!flag->value) {
        if (value)
            TRY_IN(units_parse_bool(value, &on, err), "%s", spelled);
        value = on ? "true" : "false";
    } else if (!value && next && !text_starts_with(next, "--")) {
        value = next;
        (*at)++;
    }
    /* An empty one is most likely a shell variable that is not set. */
    if (!value || !*value)
        return error_set(err, STATUS_INVALID, "%s needs a value", spelled);
    if (!utf8_is_valid(bytes_of_text(value)))
        return error_set(err, STATUS_INVALID, "the value of %s is not UTF-8", spelled);
    json_put_text(invocation->flags, flag->name, value);
    return STATUS_OK;
}

/* "-" stands for a file. An argument with white space before any "=" is SQL that begins with a comment. */
static bool is_flag(const char *argument)
{
    return argument[0] == '-' && argument[1] && strcspn(argument, " \n") >= strcspn(argument, "=");
}

enum status command_parse(const struct command *command, char **arguments, struct invocation *invocation,
                          struct error *err)
{
    struct strings *operands = &invocation->operands;
    bool flags_ended = false;

    invocation->flags = json_new_object(&invocation->arena);
    for (; *arguments; arguments++) {
        if (!flags_ended && text_equal(*arguments, "--"))
            flags_ended = true;
        else if (!flags_ended && is_flag(*arguments))
            TRY(parse_flag(command, &arguments, invocation, err));
        else if (!**arguments)
            return error_set(err, STATUS_INVALID, "an argument is empty");
        else
            strings_add(&invocation->arena, operands, *arguments);
    }
    if (operands->count < command->min_operands)
        return error_set(err, STATUS_INVALID, "%s needs %s", command->name, command->operands);
    if (operands->count > command->max_operands)
        return error_set(err, STATUS_INVALID, "\"%.200s\" is one argument too many",
                         operands->items[command->max_operands]);
    return STATUS_OK;
}

static int spell(char *out, size_t room, const struct flag *flag)
{
    return snprintf(out, room, "--%s%s%s", flag->name, flag->value ? " " : "",
                    flag->value ? flag->value : "");
}

void command_print_help(const struct command *command)
{
    char spelled[64];
    int width = 0;

    printf("usage: sinter %s%s%s [FLAG...]\n\n%c%s.\n%s\n\n", command->name, *command->operands ? " " : "",
           command->operands, toupper((unsigned char)command->summary[0]), command->summary + 1,
           command->details);
    FOR_EACH_FLAG(flag, command)
    {
        width = MAX(width, spell(spelled, sizeof spelled, flag));
    }
    FOR_EACH_FLAG(flag, command)
    {
        spell(spelled, sizeof spelled, flag);
        printf("  %-*s  %s\n", width, spelled, flag->help);
    }
}

const char *flag_text(const struct invocation *invocation, const char *name)
{
    return json_get_text(invocation->flags, name);
}

const char *operand_at(const struct invocation *invocation, size_t index)
{
    return index < invocation->operands.count ? invocation->operands.items[index] : NULL;
}

bool flag_is_on(const struct invocation *invocation, const char *name)
{
    return text_equal(flag_text(invocation, name), "true");
}

enum status flag_count(struct invocation *invocation, const char *name, int64_t *count, struct error *err)
{
    const char *text = flag_text(invocation, name);

    if (text)
        TRY_IN(blame_usage(invocation, units_parse_count(text, 0, INT32_MAX, count, err)), "--%s", name);
    return STATUS_OK;
}

enum status flag_choice(struct invocation *invocation, const char *name, const char *const *choices,
                        const char **choice, struct error *err)
{
    const char *text = flag_text(invocation, name);

    if (!text)
        return STATUS_OK;
    *choice = text;
    return blame_usage(invocation, text_check_word(name, text, choices, err));
}

enum status blame_usage(struct invocation *invocation, enum status status)
{
    if (status != STATUS_OK)
        invocation->failure = EXIT_USAGE;
    return status;
}
