#include "jobs/types.h"

#include "evaluator/housekeeping.h"

const char *const job_types[] = {COMPACT_TYPE, FLUSH_TYPE, EXPIRY_TYPE, ORPHANS_TYPE, MANIFESTS_TYPE, NULL};
