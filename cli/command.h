/* What a command of the program is: its flags, its help and the function that runs it. */
#pragma once

#include "base/json.h"

#include <stdio.h>

enum exit_code {
    EXIT_DONE,
    EXIT_FAILED,
    EXIT_USAGE,
    EXIT_UNAVAILABLE, /* the server cannot be reached, or cannot serve for now */
};

struct flag {
    const char *name;  /* without its dashes */
    const char *value; /* what the help calls it; NULL for a switch */
    const char *help;
};

/* One run of a command. */
struct invocation {
    struct arena arena;
    const char *version;
    struct json *flags; /* texts by name; a switch is "true" or "false" */
    struct strings operands;
    enum exit_code failure; /* the exit code, should the command fail */
    bool reached_server;    /* only then is a server that has gone away waited for */
};

struct command {
    const char *name;
    const char *operands; /* as the help shows them */
    size_t min_operands, max_operands;
    const char *summary;
    const char *details;
    const struct flag *const *flags; /* lists that each end with a zeroed flag; ends with NULL */
    enum status (*run)(struct invocation *invocation, struct error *err);
};

#define FLAGS(...) ((const struct flag[]){__VA_ARGS__, {0}})
#define FLAG_LISTS(...) ((const struct flag *const[]){__VA_ARGS__, NULL})

/* Fills in the flags and the operands. */
enum status command_parse(const struct command *command, char **arguments, struct invocation *invocation,
                          struct error *err) MUST_CHECK;
void command_print_help(const struct command *command);

/* NULL for a flag or an operand that was not given. */
const char *flag_text(const struct invocation *invocation, const char *name);
const char *operand_at(const struct invocation *invocation, size_t index);
bool flag_is_on(const struct invocation *invocation, const char *name);

/* These leave their output alone for a flag that was not given. `choices` ends with NULL. */
enum status flag_count(struct invocation *invocation, const char *name, int64_t *count,
                       struct error *err) MUST_CHECK;
enum status flag_choice(struct invocation *invocation, const char *name, const char *const *choices,
                        const char **choice, struct error *err) MUST_CHECK;

/* Returns the status. If that is a failure, the program will exit with EXIT_USAGE. */
enum status blame_usage(struct invocation *invocation, enum status status);
