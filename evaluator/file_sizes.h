/* A histogram of a surveyed table's data files. Pure. */
#pragma once

#include "evaluator/survey.h"

enum size_class {
    SIZE_FRAGMENT,
    SIZE_UNDERSIZED,
    SIZE_FULL,
};

struct size_bucket {
    int64_t min_bytes;
    int64_t max_bytes; /* inclusive; INT64_MAX in the last bucket */
    enum size_class size_class;
    int64_t files;
    int64_t bytes;
};

/* Buckets end at each power of two from 1 KiB, and where a class ends. Full files share the last one, since
 * summaries do not keep their sizes. */
struct size_bucket *file_sizes(struct arena *arena, const struct settings *settings,
                               const struct survey *survey, size_t *count);
