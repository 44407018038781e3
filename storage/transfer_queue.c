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

enum {
    UPLOAD_WIDTH = 8,
    CANCEL_CHECK_MS = 50,
};

/* One file on its way. */
struct load {
    struct task task;
    struct transfer_queue *transfers;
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
    struct storage inner;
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
    struct load **downloads; /* in order of first use */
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

static struct load *load_new(struct transfer_queue *transfers, const char *uri, int64_t bytes,
                             void (*run)(struct task *task))
{
    struct arena *arena = &transfers->arena;
    struct load *load = ARENA_NEW(arena, struct load);

    load->task.run = run;
    load->transfers = transfers;
    load->file =
        (struct transfer){arena_strdup(arena, uri),
                          arena_printf(arena, "%s/load-%zu", transfers->folder, transfers->file_count++),
                          CLAMP(bytes, 0, MAX_FILE_BYTES)};
    return load;
}

static void run_download(struct task *task)
{
    struct load *load = CONTAINER_OF(task, struct load, task);
    struct transfer_queue *transfers = load->transfers;
    struct error err;
    size_t failed;

    blocking_attach(transfers->blocking);
    bool fetched = cancel_check(&transfers->stop, &err) == STATUS_OK &&
                   s3_backend.fetch(&transfers->inner, &load->file, 1, &failed, &err) == STATUS_OK;

    pthread_mutex_lock(&transfers->mutex);
    if (!fetched)
        load->failure = memcpy(memory_zeroed(sizeof err), &err, sizeof err);
    load->done = true;
    pthread_cond_signal(&transfers->changed);
    pthread_mutex_unlock(&transfers->mutex);
}

static void run_upload(struct task *task)
{
    struct load *load = CONTAINER_OF(task, struct load, task);
    struct transfer_queue *transfers = load->transfers;
    struct error err;
    LOG_SCOPE(load->scope);

    blocking_attach(transfers->blocking);
    bool sent = cancel_check(&transfers->stop, &err) == STATUS_OK &&
                s3_backend.publish(&transfers->inner, &load->file, &err) == STATUS_OK;

    pthread_mutex_lock(&transfers->mutex);
    if (!sent && transfers->upload_failure.status == STATUS_OK)
        transfers->upload_failure = err;
    transfers->upload_count--;
    transfers->upload_bytes -= load->file.expected_bytes;
    pthread_cond_signal(&transfers->changed);
    pthread_mutex_unlock(&transfers->mutex);
}

static void start_download(struct transfer_queue *transfers, struct load *load)
{
    if (load->started)
        return;
    load->started = true;
    transfers->download_bytes += load->file.expected_bytes;
    pool_submit(transfers->downloaders, &load->task, URGENT);
}

static void fill_window(struct transfer_queue *transfers)
{
    for (; transfers->next_download < transfers->download_count; transfers->next_download++) {
        struct load *load = transfers->downloads[transfers->next_download];

        if (!load->started && transfers->download_bytes + load->file.expected_bytes > transfers->window_bytes)
            return;
        start_download(transfers, load);
    }
}

void transfer_queue_expect(struct transfer_queue *transfers, const char *uri, int64_t bytes)
{
    struct load *load = map_get(transfers->by_uri, bytes_of_text(uri));

    if (!storage_is_remote(uri))
        return;
    if (!load) {
        load = load_new(transfers, uri, bytes, run_download);
        map_put(&transfers->arena, transfers->by_uri, bytes_of_text(load->file.uri), load);
        *ARENA_PUSH(&transfers->arena, transfers->downloads, transfers->download_count) = load;
    }
    load->uses++;
    fill_window(transfers);
}

/* Needs the lock. */
static enum status await_change(struct transfer_queue *transfers, struct error *err)
{
    clock_wait(&transfers->changed, &transfers->mutex, clock_now_ms() + CANCEL_CHECK_MS);
    return cancel_check(transfers->job_cancel, err);
}

static enum status hand_over(struct transfer_queue *transfers, struct load *load, const char *path,
                             struct error *err)
{
    enum status status = STATUS_OK;

    pthread_mutex_lock(&transfers->mutex);
    while (status == STATUS_OK && !load->done)
        status = await_change(transfers, err);
    pthread_mutex_unlock(&transfers->mutex);
    TRY(status);
    if (load->failure)
        return (*err = *load->failure).status;
    if ((--load->uses ? link(load->file.path, path) : rename(load->file.path, path)) != 0) {
        error_from_errno(err, "cannot create %s", path);
        return err->status = STATUS_UNAVAILABLE;
    }
    transfers->download_bytes -= load->uses ? 0 : load->file.expected_bytes;
    fill_window(transfers);
    return STATUS_OK;
}

static struct load *expected(const struct transfer_queue *transfers, const struct transfer *file)
{
    struct load *load = map_get(transfers->by_uri, bytes_of_text(file->uri));

    return load && load->uses > 0 ? load : NULL;
}

static enum status fetch(const struct storage *storage, const struct transfer *files, size_t count,
                         size_t *failed, struct error *err)
{
    struct transfer_queue *transfers = transfer_queue_of(storage);
    int64_t bytes = 0;

    for (size_t i = 0; i < count; i++)
        bytes += CLAMP(files[i].expected_bytes, 0, MAX_FILE_BYTES);
    if (bytes > transfers->max_bytes)
        return error_set(
            err, STATUS_OVERLOADED,
            "the %s of files to download exceed the job's %s of scratch space; raise scratch-limit, "
            "or lower workers",
            units_size(bytes).text, units_size(transfers->max_bytes).text);
    for (size_t i = 0; i < count; i++) {
        if (expected(transfers, &files[i]))
            start_download(transfers, expected(transfers, &files[i]));
    }
    for (*failed = 0; *failed < count; ++*failed) {
        const struct transfer *file = &files[*failed];
        struct load *load = expected(transfers, file);

        TRY(load ? hand_over(transfers, load, file->path, err)
                 : s3_backend.fetch(storage, file, 1, &(size_t){0}, err));
    }
    return STATUS_OK;
}

/* Waits until at most so many bytes, or for -1 no files, are still to be uploaded. */
static enum status await_uploads(struct transfer_queue *transfers, int64_t max_bytes, struct error *err)
{
    enum status status = STATUS_OK;

    pthread_mutex_lock(&transfers->mutex);
    while (status == STATUS_OK && transfers->upload_failure.status == STATUS_OK &&
           transfers->upload_count > 0 && transfers->upload_bytes > max_bytes)
        status = await_change(transfers, err);
    if (status == STATUS_OK && transfers->upload_failure.status != STATUS_OK)
        status = (*err = transfers->upload_failure).status;
    pthread_mutex_unlock(&transfers->mutex);
    return status;
}

static enum status publish(const struct storage *storage, const struct transfer *file, struct error *err)
{
    struct transfer_queue *transfers = transfer_queue_of(storage);
    struct file_stamp stamp;

    TRY(await_uploads(transfers, transfers->window_bytes, err));
    TRY(local_backend.stat(storage, file->path, &stamp, err));

    struct load *load = load_new(transfers, file->uri, stamp.size, run_upload);
    if (rename(file->path, load->file.path) != 0)
        return error_from_errno(err, "cannot move %s", file->path);
    pthread_mutex_lock(&transfers->mutex);
    transfers->upload_count++;
    transfers->upload_bytes += load->file.expected_bytes;
    pthread_mutex_unlock(&transfers->mutex);
    load->scope = log_current_scope();
    pool_submit(transfers->uploaders, &load->task, URGENT);
    return STATUS_OK;
}

struct transfer_queue *transfer_queue_new(const struct storage *storage, const char *folder,
                                          int64_t max_bytes, struct cancel *cancel)
{
    struct transfer_queue *transfers = memory_zeroed(sizeof *transfers);

    *transfers = (struct transfer_queue){
        .storage = storage_with_cancel(storage, cancel),
        .backend = s3_backend,
        .backends = {&local_backend, &transfers->backend, NULL},
        .inner = storage_with_cancel(storage, &transfers->stop),
        .job_cancel = cancel,
        .stop = CANCEL_INIT,
        .blocking = blocking_current(),
        .folder = folder,
        .max_bytes = max_bytes,
        .window_bytes = MIN(max_bytes / 8, GIB),
        .downloaders = pool_create_fixed("download", REMOTE_WIDTH),
        .uploaders = pool_create_fixed("upload", UPLOAD_WIDTH),
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
    };
    transfers->by_uri = map_in(&transfers->arena);
    transfers->storage.backends = transfers->backends;
    transfers->backend.fetch = fetch;
    transfers->backend.publish = publish;
    return transfers;
}

const struct storage *transfer_queue_storage(struct transfer_queue *transfers)
{
    return &transfers->storage;
}

enum status transfer_queue_finish(struct transfer_queue *transfers, struct error *err)
{
    return await_uploads(transfers, -1, err);
}

void transfer_queue_close(struct transfer_queue *transfers)
{
    cancel_request(&transfers->stop);
    pool_destroy(transfers->downloaders);
    pool_destroy(transfers->uploaders);
    for (size_t i = 0; i < transfers->download_count; i++)
        free(transfers->downloads[i]->failure);
    arena_release(&transfers->arena);
    free(transfers);
}
