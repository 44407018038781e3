/* Runs the steps of a loop at once, for work that mostly waits on the network. */
#pragma once

#include "base/error.h"

#include <stddef.h>

typedef enum status parallel_step(void *context, size_t index, struct error *err);

/* Runs steps 0 to count - 1, up to `width` at a time. The calling thread takes part, and helpers come from a
 * process-wide allowance, so calls may nest and never wait for each other. After a failure no further step
 * starts; the error is that of the lowest index, which goes to *failed unless that is NULL. */
enum status parallel_run(size_t count, size_t width, parallel_step *step, void *context, size_t *failed,
                         struct error *err) MUST_CHECK;
