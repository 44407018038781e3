#include "base/fault.h"

#include "base/text.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

enum {
    GATE_POLL_US = 2000
};

struct rule {
    const char *point;
    const char *action;
    const char *gate; /* the file that `wait` waits for */
    int64_t nth;      /* 0 for every hit */
    _Atomic int64_t hits;
};

static struct arena rule_arena;
static struct rule *rule_list;
static size_t rule_count;

/* Ends the text at a separator, which may be NULL, and returns what follows it. */
static char *cut_at(char *at)
{
    if (at)
        *at++ = '\0';
    return at;
}

static bool parse_rule(char *text, struct rule *rule)
{
    char *action = cut_at(strchr(text, '='));

    if (!action)
        return false;
    char *nth = strrchr(action, '@');
    if (nth && text_to_int64(nth + 1, &rule->nth))
        *nth = '\0';
    if (rule->nth < 0)
        return false;
    rule->point = text;
    rule->action = action;
    rule->gate = cut_at(strchr(action, ':'));
    if (rule->gate)
        return text_equal(action, "wait");
    return text_equal(action, "fail") || text_equal(action, "kill");
}

enum status fault_configure(const char *rules, struct error *err)
{
    arena_release(&rule_arena);
    rule_list = NULL;
    rule_count = 0;
    if (!rules || !*rules)
        return STATUS_OK;

    char *rest = arena_strdup(&rule_arena, rules);
    while (rest) {
        if (!parse_rule(strsep(&rest, ","), ARENA_PUSH(&rule_arena, rule_list, rule_count))) {
            rule_count = 0;
            return error_set(err, STATUS_INVALID, "\"%s\" is not a list of POINT=fail|kill|wait:PATH[@N]",
                             rules);
        }
    }
    return STATUS_OK;
}

static void wait_for(const char *gate)
{
    char reached[PATH_MAX];

    snprintf(reached, sizeof reached, "%s.reached", gate);
    int file = open(reached, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (file >= 0)
        close(file);
    while (access(gate, F_OK) != 0)
        usleep(GATE_POLL_US);
}

enum status fault_point(const char *name, struct error *err)
{
    for (size_t i = 0; i < rule_count; i++) {
        struct rule *rule = &rule_list[i];

        if (!text_equal(rule->point, name) && !text_equal(rule->point, "*"))
            continue;
        if (++rule->hits != rule->nth && rule->nth != 0)
            continue;
        if (rule->gate)
            wait_for(rule->gate);
        else if (text_equal(rule->action, "kill"))
            raise(SIGKILL);
        else
            return error_set(err, STATUS_UNAVAILABLE, "a fault was injected at %s", name);
    }
    return STATUS_OK;
}
