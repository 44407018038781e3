#include "evaluator/file_sizes.h"

static struct size_bucket *empty_buckets(struct arena *arena, const struct settings *settings, size_t *count)
{
    int64_t full_bytes = settings_min_bytes(settings), fragment_bytes = settings_fragment_bytes(settings);
    int64_t next_bytes = 0, power = KIB;
    struct size_bucket *buckets = NULL;

    *count = 0;
    while (next_bytes < full_bytes) {
        bool fragment = next_bytes <= fragment_bytes;
        int64_t max_bytes = MIN(MIN(power, full_bytes - 1), fragment ? fragment_bytes : INT64_MAX);

        *ARENA_PUSH(arena, buckets, *count) =
            (struct size_bucket){next_bytes, max_bytes, fragment ? SIZE_FRAGMENT : SIZE_UNDERSIZED, 0, 0};
        next_bytes = max_bytes + 1;
        if (max_bytes == power)
            power *= 2;
    }
    *ARENA_PUSH(arena, buckets, *count) = (struct size_bucket){full_bytes, INT64_MAX, SIZE_FULL, 0, 0};
    return buckets;
}

/* A partition's `bytes` include its delete files. Where it has any, it also has the size of every file. */
static int64_t full_bytes_of(const struct partition_survey *partition)
{
    int64_t bytes = partition->sums.delete_files == 0 ? partition->sums.bytes : 0;

    for (size_t i = 0; partition->sums.delete_files > 0 && i < partition->detail_count; i++)
        bytes += partition->details[i].content == CONTENT_DATA ? partition->details[i].size_bytes : 0;
    return bytes - partition->sums.undersized_bytes;
}

struct size_bucket *file_sizes(struct arena *arena, const struct settings *settings,
                               const struct survey *survey, size_t *count)
{
    struct size_bucket *buckets = empty_buckets(arena, settings, count), *full = &buckets[*count - 1];

    for (size_t i = 0; i < survey->partition_count; i++) {
        const struct partition_survey *partition = survey->partitions[i];

        for (size_t file = 0; file < partition->undersized.count; file++) {
            int64_t size_bytes = partition->undersized.files[file].size_bytes;
            struct size_bucket *bucket = buckets;

            while (size_bytes > bucket->max_bytes)
                bucket++;
            bucket->files++;
            bucket->bytes += size_bytes;
        }
        full->files += partition->sums.data_files - partition->sums.undersized_files;
        if (__builtin_add_overflow(full->bytes, full_bytes_of(partition), &full->bytes))
            full->bytes = INT64_MAX;
    }
    return buckets;
}
