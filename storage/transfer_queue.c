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
#define MOST_FILE_BYTES (1024 * GIB)

enum {
    UPLOAD_WIDTH = 8,
    CANCEL_CHECK_MS = 50,
};

/* One file on its way. */
struct load {
    struct task task;
    struct conveyor *conveyor;
    struct transfer file;
    size_t uses; /* fetches still to come */
    bool started;
    struct log_scope scope; /* of an upload */

    /* Under the lock. */
    bool done;
    struct error *failure;
};

struct conveyor {
    struct storage storage; /* what the job uses */
    struct storage_backend backend;
    const struct storage_backend *backends[3];
    struct storage inner;
    struct cancel *job_cancel;
    struct cancel stop;
    struct blocking *blocking; /* the job's */
    struct arena arena;
    const char *folder;
    int64_t most_bytes;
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

static struct conveyor *conveyor_of(const struct storage *storage)
{
    return CONTAINER_OF(storage->backends, struct conveyor, backends);
}

static struct load *load_new(struct conveyor *conveyor, const char *uri, int64_t bytes,
                             void (*run)(struct task *task))
{
    struct arena *arena = &conveyor->arena;
    struct load *load = ARENA_NEW(arena, struct load);

    load->task.run = run;
    load->conveyor = conveyor;
    load->file =
        (struct transfer){arena_strdup(arena, uri),
                          arena_printf(arena, "%s/load-%zu", conveyor->folder, conveyor->file_count++),
                          CLAMP(bytes, 0, MOST_FILE_BYTES)};
    return load;
}

static void run_download(struct task *task)
{
    struct load *load = CONTAINER_OF(task, struct load, task);
    struct conveyor *conveyor = load->conveyor;
    struct error err;
    size_t failed;

    blocking_attach(conveyor->blocking);
    bool fetched = cancel_check(&conveyor->stop, &err) == STATUS_OK &&
                   s3_backend.fetch(&conveyor->inner, &load->file, 1, &failed, &err) == STATUS_OK;

    pthread_mutex_lock(&conveyor->mutex);
    if (!fetched)
        load->failure = memcpy(memory_zeroed(sizeof err), &err, sizeof err);
    load->done = true;
    pthread_cond_signal(&conveyor->changed);
    pthread_mutex_unlock(&conveyor->mutex);
}

static void run_upload(struct task *task)
{
    struct load *load = CONTAINER_OF(task, struct load, task);
    struct conveyor *conveyor = load->conveyor;
    struct error err;
    LOG_SCOPE(load->scope);

    blocking_attach(conveyor->blocking);
    bool sent = cancel_check(&conveyor->stop, &err) == STATUS_OK &&
                s3_backend.publish(&conveyor->inner, &load->file, &err) == STATUS_OK;

    pthread_mutex_lock(&conveyor->mutex);
    if (!sent && conveyor->upload_failure.status == STATUS_OK)
        conveyor->upload_failure = err;
    conveyor->upload_count--;
    conveyor->upload_bytes -= load->file.expected_bytes;
    pthread_cond_signal(&conveyor->changed);
    pthread_mutex_unlock(&conveyor->mutex);
}

static void start_download(struct conveyor *conveyor, struct load *load)
{
    if (load->started)
        return;
    load->started = true;
    conveyor->download_bytes += load->file.expected_bytes;
    pool_submit(conveyor->downloaders, &load->task, URGENT);
}

static void fill_window(struct conveyor *conveyor)
{
    for (; conveyor->next_download < conveyor->download_count; conveyor->next_download++) {
        struct load *load = conveyor->downloads[conveyor->next_download];

        if (!load->started && conveyor->download_bytes + load->file.expected_bytes > conveyor->window_bytes)
            return;
        start_download(conveyor, load);
    }
}

void conveyor_expect(struct conveyor *conveyor, const char *uri, int64_t bytes)
{
    struct load *load = map_get(conveyor->by_uri, bytes_of_text(uri));

    if (!storage_is_remote(uri))
        return;
    if (!load) {
        load = load_new(conveyor, uri, bytes, run_download);
        map_put(&conveyor->arena, conveyor->by_uri, bytes_of_text(load->file.uri), load);
        *ARENA_PUSH(&conveyor->arena, conveyor->downloads, conveyor->download_count) = load;
    }
    load->uses++;
    fill_window(conveyor);
}

/* Needs the lock. */
static enum status await_change(struct conveyor *conveyor, struct error *err)
{
    clock_wait(&conveyor->changed, &conveyor->mutex, clock_now_ms() + CANCEL_CHECK_MS);
    return cancel_check(conveyor->job_cancel, err);
}

static enum status hand_over(struct conveyor *conveyor, struct load *load, const char *path,
                             struct error *err)
{
    enum status status = STATUS_OK;

    pthread_mutex_lock(&conveyor->mutex);
    while (status == STATUS_OK && !load->done)
        status = await_change(conveyor, err);
    pthread_mutex_unlock(&conveyor->mutex);
    TRY(status);
    if (load->failure)
        return (*err = *load->failure).status;
    if ((--load->uses ? link(load->file.path, path) : rename(load->file.path, path)) != 0) {
        error_from_errno(err, "cannot create %s", path);
        return err->status = STATUS_UNAVAILABLE;
    }
    conveyor->download_bytes -= load->uses ? 0 : load->file.expected_bytes;
    fill_window(conveyor);
    return STATUS_OK;
}

static struct load *expected(const struct conveyor *conveyor, const struct transfer *file)
{
    struct load *load = map_get(conveyor->by_uri, bytes_of_text(file->uri));

    return load && load->uses > 0 ? load : NULL;
}

static enum status fetch(const struct storage *storage, const struct transfer *files, size_t count,
                         size_t *failed, struct error *err)
{
    struct conveyor *conveyor = conveyor_of(storage);
    int64_t bytes = 0;

    for (size_t i = 0; i < count; i++)
        bytes += CLAMP(files[i].expected_bytes, 0, MOST_FILE_BYTES);
    if (bytes > conveyor->most_bytes)
        return error_set(
            err, STATUS_OVERLOADED,
            "the %s of files to download exceed the job's %s of scratch space; raise scratch-limit, "
            "or lower workers",
            units_size(bytes).text, units_size(conveyor->most_bytes).text);
    for (size_t i = 0; i < count; i++) {
        if (expected(conveyor, &files[i]))
            start_download(conveyor, expected(conveyor, &files[i]));
    }
    for (*failed = 0; *failed < count; ++*failed) {
        const struct transfer *file = &files[*failed];
        struct load *load = expected(conveyor, file);

        TRY(load ? hand_over(conveyor, load, file->path, err)
                 : s3_backend.fetch(storage, file, 1, &(size_t){0}, err));
    }
    return STATUS_OK;
}

/* Waits until at most so many bytes, or for -1 no files, are still to be uploaded. */
static enum status await_uploads(struct conveyor *conveyor, int64_t most_bytes, struct error *err)
{
    enum status status = STATUS_OK;

    pthread_mutex_lock(&conveyor->mutex);
    while (status == STATUS_OK && conveyor->upload_failure.status == STATUS_OK &&
           conveyor->upload_count > 0 && conveyor->upload_bytes > most_bytes)
        status = await_change(conveyor, err);
    if (status == STATUS_OK && conveyor->upload_failure.status != STATUS_OK)
        status = (*err = conveyor->upload_failure).status;
    pthread_mutex_unlock(&conveyor->mutex);
    return status;
}

static enum status publish(const struct storage *storage, const struct transfer *file, struct error *err)
{
    struct conveyor *conveyor = conveyor_of(storage);
    struct file_stamp stamp;

    TRY(await_uploads(conveyor, conveyor->window_bytes, err));
    TRY(local_backend.stat(storage, file->path, &stamp, err));

    struct load *load = load_new(conveyor, file->uri, stamp.size, run_upload);
    if (rename(file->path, load->file.path) != 0)
        return error_from_errno(err, "cannot move %s", file->path);
    pthread_mutex_lock(&conveyor->mutex);
    conveyor->upload_count++;
    conveyor->upload_bytes += load->file.expected_bytes;
    pthread_mutex_unlock(&conveyor->mutex);
    load->scope = log_current_scope();
    pool_submit(conveyor->uploaders, &load->task, URGENT);
    return STATUS_OK;
}

struct conveyor *conveyor_new(const struct storage *storage, const char *folder, int64_t most_bytes,
                              struct cancel *cancel)
{
    struct conveyor *conveyor = memory_zeroed(sizeof *conveyor);

    *conveyor = (struct conveyor){
        .storage = storage_with_cancel(storage, cancel),
        .backend = s3_backend,
        .backends = {&local_backend, &conveyor->backend, NULL},
        .inner = storage_with_cancel(storage, &conveyor->stop),
        .job_cancel = cancel,
        .stop = CANCEL_INIT,
        .blocking = blocking_current(),
        .folder = folder,
        .most_bytes = most_bytes,
        .window_bytes = MIN(most_bytes / 8, GIB),
        .downloaders = pool_create_fixed("download", REMOTE_WIDTH),
        .uploaders = pool_create_fixed("upload", UPLOAD_WIDTH),
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
    };
    conveyor->by_uri = map_in(&conveyor->arena);
    conveyor->storage.backends = conveyor->backends;
    conveyor->backend.fetch = fetch;
    conveyor->backend.publish = publish;
    return conveyor;
}

const struct storage *conveyor_storage(struct conveyor *conveyor)
{
    return &conveyor->storage;
}

enum status conveyor_finish(struct conveyor *conveyor, struct error *err)
{
    return await_uploads(conveyor, -1, err);
}

void conveyor_close(struct conveyor *conveyor)
{
    cancel_request(&conveyor->stop);
    pool_destroy(conveyor->downloaders);
    pool_destroy(conveyor->uploaders);
    for (size_t i = 0; i < conveyor->download_count; i++)
        free(conveyor->downloads[i]->failure);
    arena_release(&conveyor->arena);
    free(conveyor);
}
