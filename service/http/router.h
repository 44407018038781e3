/* Finds a request's route in a table. */
#pragma once

#include "service/http/access.h"

struct route {
    const char *method;  /* GET also serves HEAD */
    const char *pattern; /* a segment in braces matches any that is not empty */
    request_handler *handle;
    const char *const *query; /* the parameters that it takes, ending with NULL; or NULL for none */
    enum role role;
};

/* The table ends with a zeroed route. Fills in the request's parameters, and checks its query. Where no route
 * fits, *route is that last one. */
enum status router_find(const struct route *routes, struct request *request, const struct route **route,
                        struct error *err) MUST_CHECK;
