#include "storage/transfer_queue.h"

#include "base/blocking.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/map.h"
#include "base/pool.h"
#include "base/units.h"
#include "storage/backend.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Keeps sums of sizes from manifests within range. */
#define MAX_FILE_BYTES (1024 * GIB)

#define MAX_WINDOW_BYTES GIB

/* A limit for await_uploads() that not even an empty file meets. */
#define NO_UPLOAD_LEFT (-1)

enum {
    MAX_PARALLEL_UPLOADS = 8,
    CANCEL_CHECK_MS = 50,
    WINDOW_DIVISOR = 8,
};

/* One file on its way. */
struct queued_file {
    struct task task;
    struct transfer_queue *queue;
    struct transfer file;
    size_t uses; /* fetches still to come */
    bool started;
    struct log_scope scope; /* of an upload */

    /* Under the lock. */
    bool done;
    struct error *failure;
};

struct transfer_queue {
    struct storage storage; /* what the job uses */
    struct storage_backend backend;
    const struct storage_backend *backends[3];
    struct storage inner; /* what the transfer threads use; `stop` cancels it */
    struct cancel *job_cancel;
    struct cancel stop;
    struct blocking *blocking; /* the job's */
    struct arena arena;
    const char *folder;
    int64_t max_bytes;
    int64_t window_bytes;
    struct pool *downloaders, *uploaders;
    size_t file_count;

    struct map *by_uri;
    struct queued_file **downloads; /* in order of first use */
    size_t download_count;
    size_t next_download;
    int64_t download_bytes; /* started, and still to be used */

    pthread_mutex_t mutex;
    pthread_cond_t changed;
    size_t upload_count; /* unfinished */
    int64_t upload_bytes;
    struct error upload_failure; /* the first */
};

static struct transfer_queue *transfer_queue_of(const struct storage *storage)
{
    return CONTAINER_OF(storage->backends, struct transfer_queue, backends);
}

static struct queued_file *item_new(struct transfer_queue *queue, const char *uri, int64_t bytes,
                                    void (*run)(struct task *task))
{
    struct arena *arena = &queue->arena;
    struct queued_file *item = ARENA_NEW(arena, struct queued_file);

    item->task.run = run;
    item->queue = queue;
    item->file = (struct transfer){arena_strdup(arena, uri),
                                   arena_printf(arena, "%s/load-%zu", queue->folder, queue->file_count++),
                                   CLAMP(bytes, 0, MAX_FILE_BYTES)};
    return item;
}

static void run_download(struct task *task)
{
    struct queued_file *item = CONTAINER_OF(task, struct queued_file, task);
    struct transfer_queue *queue = item->queue;
    struct error err;
    size_t failed;

    blocking_attach(queue->blocking);
    bool fetched = cancel_check(&queue->stop, &err) == STATUS_OK &&
                   s3_backend.fetch(&queue->inner, &item->file, 1, &failed, &err) == STATUS_OK;

    pthread_mutex_lock(&queue->mutex);
    if (!fetched)
        item->failure = memcpy(memory_zeroed(sizeof err), &err, sizeof err);
    item->done = true;
    pthread_cond_signal(&queue->changed);
    pthread_mutex_unlock(&queue->mutex);
}

static void run_upload(struct task *task)
{
    struct queued_file *item = CONTAINER_OF(task, struct queued_file, task);
    struct transfer_queue *queue = item->queue;
    struct error err;
    LOG_SCOPE(item->scope);

    blocking_attach(queue->blocking);
    bool sent = cancel_check(&queue->stop, &err) == STATUS_OK &&
                s3_backend.publish(&queue->inner, &item->file, &err) == STATUS_OK;

    pthread_mutex_lock(&queue->mutex);
    if (!sent && queue->upload_failure.status == STATUS_OK)
        queue->upload_failure = err;
    queue->upload_count--;
    queue->upload_bytes -= item->file.expected_bytes;
    pthread_cond_signal(&queue->changed);
    pthread_mutex_unlock(&queue->mutex);
}

static void start_download(struct transfer_queue *queue, struct queued_file *item)
{
    if (item->started)
        return;
    item->started = true;
    queue->download_bytes += item->file.expected_bytes;
    pool_submit(queue->downloaders, &item->task, URGENT);
}

static void fill_window(struct transfer_queue *queue)
{
    for (; queue->next_download < queue->download_count; queue->next_download++) {
        struct queued_file *item = queue->downloads[queue->next_download];

        if (!item->started && queue->download_bytes + item->file.expected_bytes > queue->window_bytes)
            return;
        start_download(queue, item);
    }
}

void transfer_queue_expect(struct transfer_queue *queue, const char *uri, int64_t bytes)
{
    struct queued_file *item = map_get(queue->by_uri, bytes_of_text(uri));

    if (!storage_is_remote(uri))
        return;
    if (!item) {
        item = item_new(queue, uri, bytes, run_download);
        map_put(&queue->arena, queue->by_uri, bytes_of_text(item->file.uri), item);
        *ARENA_PUSH(&queue->arena, queue->downloads, queue->download_count) = item;
    }
    item->uses++;
    fill_window(queue);
}

/* Needs the lock. */
static enum status await_change(struct transfer_queue *queue, struct error *err)
{
    clock_wait(&queue->changed, &queue->mutex, clock_now_ms() + CANCEL_CHECK_MS);
    return cancel_check(queue->job_cancel, err);
}

static enum status deliver_download(struct transfer_queue *queue, struct queued_file *item, const char *path,
                                    struct error *err)
{
    enum status status = STATUS_OK;

    pthread_mutex_lock(&queue->mutex);
    while (status == STATUS_OK && !item->done)
        status = await_change(queue, err);
    pthread_mutex_unlock(&queue->mutex);
    TRY(status);
    if (item->failure) {
        *err = *item->failure;
        return err->status;
    }
    bool is_last_use = --item->uses == 0;
    int result;

    if (is_last_use)
        result = rename(item->file.path, path);
    else
        result = link(item->file.path, path);
    if (result != 0) {
        error_from_errno(err, "cannot create %s", path);
        return err->status = STATUS_UNAVAILABLE;
    }
    if (is_last_use)
        queue->download_bytes -= item->file.expected_bytes;
    fill_window(queue);
    return STATUS_OK;
}

static struct queued_file *expected_download(const struct transfer_queue *queue, const struct transfer *file)
{
    struct queued_file *item = map_get(queue->by_uri, bytes_of_text(file->uri));

    return item && item->uses > 0 ? item : NULL;
}

static enum status fetch(const struct storage *storage, const struct transfer *files, size_t count,
                         size_t *failed, struct error *err)
{
    struct transfer_queue *queue = transfer_queue_of(storage);
    int64_t bytes = 0;

    for (size_t i = 0; i < count; i++)
        bytes += CLAMP(files[i].expected_bytes, 0, MAX_FILE_BYTES);
    if (bytes > queue->max_bytes)
        return error_set(
            err, STATUS_OVERLOADED,
            "the %s of files to download exceed the job's %s of scratch space; raise scratch-limit, "
            "or lower workers",
            units_size(bytes).text, units_size(queue->max_bytes).text);
    for (size_t i = 0; i < count; i++) {
        struct queued_file *item = expected_download(queue, &files[i]);

        if (item)
            start_download(queue, item);
    }
    for (*failed = 0; *failed < count; ++*failed) {
        const struct transfer *file = &files[*failed];
        struct queued_file *item = expected_download(queue, file);

        if (item)
            TRY(deliver_download(queue, item, file->path, err));
        else
            TRY(s3_backend.fetch(storage, file, 1, &(size_t){0}, err));
    }
    return STATUS_OK;
}

/* Needs the lock. */
static bool must_await_uploads(const struct transfer_queue *queue, int64_t max_bytes)
{
    return queue->upload_failure.status == STATUS_OK && queue->upload_count > 0 &&
           queue->upload_bytes > max_bytes;
}

/* Waits until at most so many bytes are still to be uploaded, or an upload has failed. */
static enum status await_uploads(struct transfer_queue *queue, int64_t max_bytes, struct error *err)
{
    enum status status = STATUS_OK;

    pthread_mutex_lock(&queue->mutex);
    while (status == STATUS_OK && must_await_uploads(queue, max_bytes))
        status = await_change(queue, err);
    if (status == STATUS_OK && queue->upload_failure.status != STATUS_OK) {
        *err = queue->upload_failure;
        status = err->status;
    }
    pthread_mutex_unlock(&queue->mutex);
    return status;
}

static enum status publish(const struct storage *storage, const struct transfer *file, struct error *err)
{
    struct transfer_queue *queue = transfer_queue_of(storage);
    struct file_stamp stamp;

    TRY(await_uploads(queue, queue->window_bytes, err));
    TRY(local_backend.stat(storage, file->path, &stamp, err));

    struct queued_file *item = item_new(queue, file->uri, stamp.size, run_upload);
    if (rename(file->path, item->file.path) != 0)
        return error_from_errno(err, "cannot move %s", file->path);
    pthread_mutex_lock(&queue->mutex);
    queue->upload_count++;
    queue->upload_bytes += item->file.expected_bytes;
    pthread_mutex_unlock(&queue->mutex);
    item->scope = log_current_scope();
    pool_submit(queue->uploaders, &item->task, URGENT);
    return STATUS_OK;
}

struct transfer_queue *transfer_queue_new(const struct storage *storage, const char *folder,
                                          int64_t max_bytes, struct cancel *cancel)
{
    struct transfer_queue *queue = memory_zeroed(sizeof *queue);

    *queue = (struct transfer_queue){
        .storage = storage_with_cancel(storage, cancel),
        .backend = s3_backend,
        .backends = {&local_backend, &queue->backend, NULL},
        .inner = storage_with_cancel(storage, &queue->stop),
        .job_cancel = cancel,
        .stop = CANCEL_INIT,
        .blocking = blocking_current(),
        .folder = folder,
        .max_bytes = max_bytes,
        .window_bytes = MIN(max_bytes / WINDOW_DIVISOR, MAX_WINDOW_BYTES),
        .downloaders = pool_create_fixed("download", MAX_PARALLEL_REQUESTS),
        .uploaders = pool_create_fixed("upload", MAX_PARALLEL_UPLOADS),
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
    };
    queue->by_uri = map_in(&queue->arena);
    queue->storage.backends = queue->backends;
    queue->backend.fetch = fetch;
    queue->backend.publish = publish;
    return queue;
}

const struct storage *transfer_queue_storage(struct transfer_queue *queue)
{
    return &queue->storage;
}

enum status transfer_queue_finish(struct transfer_queue *queue, struct error *err)
{
    return await_uploads(queue, NO_UPLOAD_LEFT, err);
}

void transfer_queue_close(struct transfer_queue *queue)
{
    cancel_request(&queue->stop);
    pool_destroy(queue->downloaders);
    pool_destroy(queue->uploaders);
    for (size_t i = 0; i < queue->download_count; i++)
        free(queue->downloads[i]->failure);
    arena_release(&queue->arena);
    free(queue);
}
