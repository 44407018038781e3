/* Jobs as the API shows them. Finding one waits on state.db. */
#pragma once

#include "service/api/api.h"

enum status render_job(struct arena *arena, struct json *object, const struct job_row *row,
                       struct error *err) MUST_CHECK;

/* Both answer 404 if there is no such job. */
enum status find_job(struct request *request, const char *id, struct job_row **row,
                     struct error *err) MUST_CHECK;
enum status reply_job(struct request *request, int code, const char *id, struct error *err) MUST_CHECK;
