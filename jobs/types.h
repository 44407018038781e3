/* The types of jobs, as the API and state.db spell them. evaluator/housekeeping.h has the other three. */
#pragma once

#define COMPACT_TYPE "compact"
#define FLUSH_TYPE "flush"

/* All five. Ends with NULL. */
extern const char *const job_types[];
