/* Each column of each row group is a task. Tasks are taken in the order of the row groups, and within one the
 * largest first. The thread that finishes the last task of the oldest row group writes that group.
 *
 * Row groups are written in their order, by one thread at a time. A task starts only if its row group is
 * within `window` of the oldest unwritten one, which bounds the memory. After a failure no further task
 * starts.
 *
 * The run's mutex guards the members that follow it. It is released while a task runs and while a row group
 * is written. */
#include "formats/parquet/splice.h"

#include "base/parallel.h"

#include <math.h>
#include <stdlib.h>

enum {
    MAX_ROWS = 1 << 20,          /* in a joined row group */
    READER_ROWS = 2048,          /* that a reader decodes at a time */
    ELEMENT_BYTES = 16,          /* what a reader is taken to need for each element of a list or map */
    BYTES_PER_THREAD = 64 * KIB, /* less input than this is not worth another thread */
    MIN_THREAD_MEMORY = 32 * MIB,
    AMPLE_THREAD_MEMORY = 72 * MIB, /* where a chunk is so large that it may have huge pages */
};

/* Fractions of the target size of a row group. A large input group is not joined with others, and an
 * oversized one is cut. */
#define LARGE_SHARE 0.5
#define OVERSIZED_SHARE 1.5

struct column_task {
    size_t group, column;
    double bytes;
};

struct run {
    struct splice *splice;
    struct arena arena;
    struct spliced_group *groups;
    size_t group_count;

    double growth;        /* bytes expected for each byte read */
    _Atomic int64_t room; /* for the chunks' pages */
    size_t threads;
    size_t window; /* how many row groups may be in memory */
    struct column_task *tasks;
    struct column_chunk *chunks; /* by row group, and then by column */

    pthread_mutex_t mutex;
    pthread_cond_t changed;
    size_t next_task;
    size_t *columns_done; /* by row group */
    size_t groups_written;
    bool writing, failed;
};

static size_t column_count(const struct run *run)
{
    return run->splice->writer->layout->column_count;
}

static bool may_write_next(const struct run *run)
{
    return !run->writing && !run->failed && run->groups_written < run->group_count &&
           run->columns_done[run->groups_written] == column_count(run);
}

/* This and the next two functions are called with the mutex held. */
static enum status write_finished(struct run *run, struct error *err)
{
    enum status status = STATUS_OK;

    while (status == STATUS_OK && may_write_next(run)) {
        struct column_chunk *chunks = run->chunks + run->groups_written * column_count(run);
        int64_t held_bytes = 0;

        for (size_t i = 0; i < column_count(run); i++)
            held_bytes += column_chunk_held_bytes(&chunks[i]);
        run->writing = true;
        pthread_mutex_unlock(&run->mutex);
        status = parquet_writer_add(run->splice->writer, chunks, 0, column_count(run), err);
        pthread_mutex_lock(&run->mutex);
        run->room += held_bytes;
        run->writing = false;
        run->groups_written++;
        pthread_cond_broadcast(&run->changed);
    }
    return status;
}

static const struct column_task *take_task(struct run *run)
{
    while (!run->failed && run->next_task < run->group_count * column_count(run)) {
        if (run->tasks[run->next_task].group < run->groups_written + run->window)
            return &run->tasks[run->next_task++];
        pthread_cond_wait(&run->changed, &run->mutex);
    }
    return NULL;
}

static enum status run_task(struct run *run, struct column_splicer *splicer, const struct column_task *task,
                            struct error *err)
{
    pthread_mutex_unlock(&run->mutex);
    enum status status =
        column_splice(splicer, &run->splice->writer->layout->columns[task->column], &run->groups[task->group],
                      &run->chunks[task->group * column_count(run) + task->column], err);

    pthread_mutex_lock(&run->mutex);
    if (status != STATUS_OK && !run->failed)
        run->splice->culprit = splicer->culprit;
    TRY(status);
    run->columns_done[task->group]++;
    return write_finished(run, err);
}

/* Only the first failure is reported, so that it is the culprit's. */
static enum status work(void *context, size_t index, struct error *err)
{
    struct run *run = context;
    struct column_splicer splicer;
    enum status status = STATUS_OK;

    (void)index;
    column_splicer_init(&splicer, run->splice->writer->options,
                        (size_t)run->splice->memory_bytes / run->threads, &run->room, run->splice->cancel);
    pthread_mutex_lock(&run->mutex);
    for (const struct column_task *task; status == STATUS_OK && (task = take_task(run));)
        status = run_task(run, &splicer, task, err);
    status = run->failed ? STATUS_OK : status;
    run->failed |= status != STATUS_OK;
    pthread_cond_broadcast(&run->changed);
    pthread_mutex_unlock(&run->mutex);
    column_splicer_free(&splicer);
    return status;
}

static int by_group_then_size(const void *left, const void *right)
{
    const struct column_task *a = left, *b = right;

    if (a->group != b->group)
        return a->group < b->group ? -1 : 1;
    return COMPARE(b->bytes, a->bytes);
}

static void make_tasks(struct run *run)
{
    size_t columns = column_count(run), count = run->group_count * columns;
    double all_bytes = 0, max_bytes = 1;
    int64_t largest_chunk = 0;

    run->tasks = ARENA_ARRAY(&run->arena, struct column_task, count);
    run->chunks = ARENA_ARRAY(&run->arena, struct column_chunk, count);
    run->columns_done = ARENA_ARRAY(&run->arena, size_t, run->group_count);
    for (size_t i = 0; i < run->group_count; i++) {
        const struct spliced_group *group = &run->groups[i];
        struct column_task *tasks = run->tasks + i * columns;
        double bytes = 0;

        for (size_t j = 0; j < columns; j++)
            tasks[j] = (struct column_task){i, j, 0};
        for (const struct parquet_slice *slice = group->slices; slice < group->slices + group->slice_count;
             slice++) {
            bytes += (double)slice->group->stored_bytes * slice_share(slice);
            for (size_t j = 0; j < columns; j++) {
                tasks[j].bytes += (double)slice->group->chunks[j].plain_bytes * slice_share(slice);
                largest_chunk = MAX(largest_chunk, slice->group->chunks[j].plain_bytes);
            }
        }
        all_bytes += bytes;
        max_bytes = MAX(max_bytes, bytes * MAX(run->growth, 1));
    }
    qsort(run->tasks, count, sizeof *run->tasks, by_group_then_size);
    int64_t affordable =
        run->splice->memory_bytes / CLAMP(4 * largest_chunk, MIN_THREAD_MEMORY, AMPLE_THREAD_MEMORY);

    run->threads =
        (size_t)CLAMP(MIN(all_bytes / BYTES_PER_THREAD, (double)affordable), 1, (double)run->splice->threads);
    run->window =
        (size_t)CLAMP((double)run->splice->memory_bytes / 2 / max_bytes, 1, (double)run->threads + 1);
}

static enum status run_groups(struct run *run, struct error *err)
{
    run->mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    run->changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    run->room = run->splice->memory_bytes;
    make_tasks(run);
    enum status status = parallel_run(run->threads, run->threads, work, run, NULL, err);

    for (size_t i = 0; i < run->group_count * column_count(run); i++)
        column_chunk_free(&run->chunks[i]);
    arena_release(&run->arena);
    return status;
}

static void add_lone_group(struct run *run, struct parquet_slice slice)
{
    struct parquet_slice *kept = ARENA_NEW(&run->arena, struct parquet_slice);

    *kept = slice;
    *ARENA_PUSH(&run->arena, run->groups, run->group_count) =
        (struct spliced_group){kept, 1, slice.end - slice.first == slice.group->row_count};
}

enum status parquet_splice_whole(struct splice *splice, const struct parquet_source *source,
                                 struct error *err)
{
    struct run run = {.splice = splice, .growth = 1};

    for (size_t i = 0; i < source->group_count; i++)
        add_lone_group(&run, (struct parquet_slice){&source->groups[i], 0, source->groups[i].row_count});
    return run_groups(&run, err);
}

/* The slice's share of a row group that takes so many of the inputs' bytes. */
static double bytes_share(const struct parquet_slice *slice, double group_bytes)
{
    return (double)slice->group->stored_bytes * slice_share(slice) / group_bytes;
}

/* A reader holds a page of each column and some decoded rows. Where the rows are so wide that this would be
 * too much in a long row group, the row group is kept short. */
static double reading_share(const struct splice *splice, const struct parquet_slice *slice)
{
    const struct parquet_writer *writer = splice->writer;
    double rows = (double)slice->group->row_count, whole_bytes = 0, held_bytes = 0;

    for (size_t i = 0; i < writer->layout->column_count; i++) {
        const struct parquet_chunk *chunk = &slice->group->chunks[i];
        double bytes = (double)chunk->plain_bytes;

        held_bytes +=
            MIN(bytes / rows * (double)writer->options->page_rows, (double)writer->options->page_bytes);
        if (writer->layout->columns[i].max_repetition > 0)
            bytes += (double)chunk->value_count * ELEMENT_BYTES;
        held_bytes += bytes / rows * READER_ROWS;
        whole_bytes += bytes;
    }
    bool is_wide = splice->reading_bytes > 0 && held_bytes > (double)splice->reading_bytes;

    return is_wide ? whole_bytes * slice_share(slice) / (double)splice->reading_bytes : 0;
}

/* How much of a row group the slice fills, by whichever limit it comes closest to. */
static double share_of(const struct splice *splice, const struct parquet_slice *slice, double group_bytes)
{
    double share = MAX(bytes_share(slice, group_bytes), (double)(slice->end - slice->first) / MAX_ROWS);

    return fmax(share, reading_share(splice, slice));
}

static void add_large(struct run *run, const struct parquet_slice *slice, double group_bytes)
{
    int64_t rows = slice->end - slice->first;
    double share = bytes_share(slice, group_bytes);
    int64_t step = share > OVERSIZED_SHARE ? (int64_t)ceil((double)rows / ceil(share)) : rows;

    for (int64_t first = slice->first; first < slice->end; first += step)
        add_lone_group(run, (struct parquet_slice){slice->group, first, MIN(first + step, slice->end)});
}

enum status parquet_splice(struct splice *splice, const struct parquet_slice *slices, size_t count,
                           double growth, struct error *err)
{
    struct run run = {.splice = splice, .growth = growth};
    struct parquet_slice *small = ARENA_ARRAY(&run.arena, struct parquet_slice, count), *waiting = small;
    double group_bytes =
        (double)MIN(splice->writer->options->row_group_bytes, splice->memory_bytes / 3) / growth;
    double total = 0, sum = 0;
    double *shares = ARENA_ARRAY(&run.arena, double, count + 1);

    for (size_t i = 0; i < count; i++) {
        shares[i] = share_of(splice, &slices[i], group_bytes);
        total += shares[i] < LARGE_SHARE ? shares[i] : 0;
    }
    /* The small slices are dealt out evenly, so that there is no small row group at the end. */
    double even_share = total / ceil(total), boundary = even_share;

    for (size_t i = 0; i <= count; i++) {
        double share = shares[i];

        if (share >= LARGE_SHARE) {
            add_large(&run, &slices[i], group_bytes);
            continue;
        }
        if (small > waiting && (i == count || sum + share / 2 > boundary)) {
            *ARENA_PUSH(&run.arena, run.groups, run.group_count) =
                (struct spliced_group){waiting, (size_t)(small - waiting), false};
            waiting = small;
            boundary += even_share;
        }
        if (i < count)
            *small++ = slices[i];
        sum += share;
    }
    return run_groups(&run, err);
}

enum status parquet_splice_in_order(struct splice *splice, const struct parquet_source *source,
                                    int64_t max_group_bytes, struct error *err)
{
    struct run run = {.splice = splice, .growth = 1};
    struct parquet_slice *slices = ARENA_ARRAY(&run.arena, struct parquet_slice, source->group_count);
    double filled = 0;

    for (size_t i = 0; i < source->group_count; i++) {
        slices[i] = (struct parquet_slice){&source->groups[i], 0, source->groups[i].row_count};
        double share = share_of(splice, &slices[i], (double)max_group_bytes);

        if (i == 0 || filled + share > 1) {
            *ARENA_PUSH(&run.arena, run.groups, run.group_count) =
                (struct spliced_group){&slices[i], 0, false};
            filled = 0;
        }
        run.groups[run.group_count - 1].slice_count++;
        filled += share;
    }
    return run_groups(&run, err);
}
