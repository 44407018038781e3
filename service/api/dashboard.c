/* Serves the dashboard. Its files hold no data and need no token; its script calls the API as any client
 * does. */
#include "service/api/dashboard.h"

#include "base/text.h"
#include "service/api/handlers.h"

static const char *const media_types[][2] = {
    {".html", "text/html; charset=utf-8"},
    {".css", "text/css; charset=utf-8"},
    {".js", "text/javascript; charset=utf-8"},
    {".svg", "image/svg+xml"},
};

/* The policy allows no inline script, no other origin and no framing. With Trusted Types required and no way
 * to make one, the browser refuses to turn any string into markup. */
static const char *const headers[][2] = {
    {"Content-Security-Policy",
     "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
     "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
     "require-trusted-types-for 'script'; trusted-types 'none'"},
    {"X-Content-Type-Options", "nosniff"},
    {"Referrer-Policy", "same-origin"},
    {"Cache-Control", "no-cache"},
};

static const char *media_type_of(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(media_types); i++) {
        if (text_ends_with(name, media_types[i][0]))
            return media_types[i][1];
    }
    return "text/plain; charset=utf-8";
}

enum status dashboard_get(struct request *request, struct error *err)
{
    const char *name = request->parameters[0] ? request->parameters[0] : "index.html";
    const struct dashboard_file *file = dashboard_files;

    while (file->name && !text_equal(file->name, name))
        file++;
    if (!file->name)
        return error_set(err, STATUS_NOT_FOUND, "the dashboard has no file %.100s", name);
    for (size_t i = 0; i < COUNT_OF(headers); i++)
        reply_header(request, headers[i][0], headers[i][1]);
    return reply_text(request, 200, media_type_of(name), file->text);
}
