/* What a user can ask of a housekeeping job. */
#pragma once

#include "evaluator/housekeeping.h"

struct housekeeping_request {
    enum housekeeping_type type;
    bool dry_run;
    bool force;
    bool has_age;
    int64_t age_ms;
    int64_t retain_last; /* 0 for the table's own */
};

/* The body's type must be that of a housekeeping job. An unknown or wrong field is STATUS_INVALID. */
enum status housekeeping_request_parse(const struct json *body, struct housekeeping_request *request,
                                       struct error *err) MUST_CHECK;

/* JSON text that parses back to the request, and is the same for requests that mean the same. */
const char *housekeeping_request_text(struct arena *arena, const struct housekeeping_request *request);

/* STATUS_INVALID where it keeps less than the table's settings do, and is not forced. */
enum status housekeeping_request_check(const struct housekeeping_request *request,
                                       const struct settings *settings, struct error *err) MUST_CHECK;

/* The table's retention, as the request amends it. */
struct retention_policy housekeeping_request_retention(const struct housekeeping_request *request,
                                                       const struct settings *settings);
