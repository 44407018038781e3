#define DEFINING_ERRORS
#include "base/error.h"

#include "base/units.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static enum status fill(struct error *err, enum status status, enum error_cause cause, const char *format,
                        va_list args)
{
    char message[sizeof err->message]; /* an argument may be the old message */

    vsnprintf(message, sizeof message, format, args);
    memcpy(err->message, message, strlen(message) + 1);
    err->status = status;
    err->cause = cause;
    err->denied = false;
    return status;
}

enum status error_set(struct error *err, enum status status, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    fill(err, status, CAUSE_NONE, format, args);
    va_end(args);
    return status;
}

enum status error_set_cause(struct error *err, enum status status, enum error_cause cause, const char *format,
                            ...)
{
    va_list args;

    va_start(args, format);
    fill(err, status, cause, format, args);
    va_end(args);
    return status;
}

static void prepend(struct error *err, enum status status, const char *format, va_list args)
{
    char context[sizeof err->message / 2];
    bool denied = err->denied;

    vsnprintf(context, sizeof context, format, args);
    error_set_cause(err, status, err->cause, "%s: %s", context, err->message);
    err->denied = denied;
}

enum status error_wrap(struct error *err, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    prepend(err, err->status, format, args);
    va_end(args);
    return err->status;
}

enum status error_recast(struct error *err, enum status status, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    prepend(err, status, format, args);
    va_end(args);
    return status;
}

enum status error_from_errno(struct error *err, const char *format, ...)
{
    int code = errno;
    char text[128];
    va_list args;

    error_set(err, code == ENOENT ? STATUS_NOT_FOUND : STATUS_UNAVAILABLE, "%s",
              strerror_r(code, text, sizeof text));
    err->denied = code == EACCES;
    va_start(args, format);
    prepend(err, err->status, format, args);
    va_end(args);
    return err->status;
}

enum status error_too_large(struct error *err, const char *text, int64_t max_bytes)
{
    return error_set_cause(err, STATUS_UNSUPPORTED, CAUSE_TOO_LARGE, "%s %s", text,
                           units_size(max_bytes).text);
}
