/* Following jobs, and showing them. A job is the API's object. */
#pragma once

#include "cli/command.h"
#include "cli/grid.h"

const char *job_path(struct arena *arena, const char *id);

/* Replaces the job by its last version once it has ended, with a progress bar meanwhile. */
enum status job_await(struct invocation *invocation, struct json **job, struct error *err) MUST_CHECK;

/* Fails unless the job has succeeded. */
enum status job_check(const struct json *job, struct error *err) MUST_CHECK;

/* All about one job, as the flags --json and --files ask. */
enum status job_print(struct invocation *invocation, const struct json *job, struct error *err) MUST_CHECK;

/* A list of jobs. The second is a listing's visitor, with the grid as its context. */
struct grid *job_grid(struct arena *arena);
void job_add_row(void *grid, struct arena *arena, const struct json *job);
