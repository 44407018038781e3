#include "cli/check/findings.h"

#include "base/text.h"
#include "cli/screen.h"

#include <stdarg.h>

static void note(struct findings *findings, const char *outcome, const char *topic, const char *message,
                 const char *fix)
{
    /* A catalog's errors begin with its name, which should not be printed twice. */
    if (text_starts_with(message, topic) && text_starts_with(message + strlen(topic), ": "))
        message += strlen(topic) + strlen(": ");
    if (findings->items) {
        struct json *item = json_put_object(findings->items, NULL);

        json_put_text(item, "subject", topic);
        json_put_text(item, "outcome", outcome);
        json_put_text(item, "message", message);
        json_put_text(item, "fix", fix);
        return;
    }
    screen_line(stdout, "%-7s  %s: %s", outcome, topic, message);
    if (fix)
        screen_line(stdout, "%-7s  %s", "", fix);
    fflush(stdout);
}

void finding_ok(struct findings *findings, const char *topic, const char *format, ...)
{
    char message[sizeof(struct error)];
    va_list args;

    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    note(findings, "ok", topic, message, NULL);
}

void finding_warn(struct findings *findings, const char *topic, const char *message, const char *fix)
{
    findings->warnings++;
    note(findings, "warning", topic, message, fix);
}

void finding_fail(struct findings *findings, const char *topic, const char *message, const char *fix)
{
    findings->failures++;
    note(findings, "failed", topic, message, fix);
}
