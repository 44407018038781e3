/* What the three housekeeping jobs share. */
#pragma once

#include "jobs/housekeeping/housekeeping_request.h"
#include "jobs/job.h"

extern const struct job_kind manifests_kind, expire_kind, orphans_kind;

/* `kind` is the one for the request's type. `uuid` is that of the table which had the name when the job was
 * asked for, or NULL. */
struct job *housekeeping_new(const struct job_context *context, const struct job_kind *kind,
                             struct runtime *table, const char *uuid,
                             const struct housekeeping_request *request) NEVER_NULL;

struct job *housekeeping_new_automatic(const struct job_context *context, const struct job_kind *kind,
                                       struct runtime *table) NEVER_NULL;
