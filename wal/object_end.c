/* A copy is the number and its checksum, 8 bytes each and little-endian. The checksum covers the log's folder
 * too, since the local file outlasts a change of wal.location. */
#include "wal/object_end.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/map.h"
#include "base/pool.h"
#include "base/rate.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define OBJECT_NAME "last-object"

/* An append after a lull is noted at once, and a busy log pays for few more requests. */
enum {
    WRITES_PER_SECOND = 2,
    MAX_WRITES_AT_ONCE = 10,
    MAX_WRITE_MS = 5 * SECOND_MS,
};

struct note {
    uint64_t number;
    uint64_t checksum;
};

struct end_writer {
    const struct object_site *site;
    int file; /* or -1 */
    pthread_t thread;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    uint64_t reached;
    bool closing;
};

static struct note note_of(const struct object_site *site, uint64_t number)
{
    return (struct note){number, hash_bytes(bytes_of_text(site->folder), number)};
}

static uint64_t number_in(const struct object_site *site, struct bytes content)
{
    struct note note;

    if (content.size != sizeof note)
        return 0;
    memcpy(&note, content.data, sizeof note);
    return note.checksum == note_of(site, note.number).checksum ? note.number : 0;
}

static const char *note_uri(const struct object_site *site, struct arena *arena)
{
    return arena_printf(arena, "%s" OBJECT_NAME, site->folder);
}

enum status end_read(const struct object_site *site, struct arena *arena, uint64_t *number, struct error *err)
{
    const char *uri = note_uri(site, arena);
    struct bytes remote = {0}, local = {0};
    struct error ignored;

    TRY(storage_read_many(site->storage, arena, &uri, 1, sizeof(struct note), &remote, err));
    *number = number_in(site, remote);
    if (files_read(arena, site->end_path, sizeof(struct note), &local, &ignored) == STATUS_OK)
        *number = MAX(*number, number_in(site, local));
    return STATUS_OK;
}

static enum status write_object(const struct object_site *site, uint64_t number, struct error *err)
{
    struct storage storage = *site->storage;
    struct note note = note_of(site, number);
    struct arena arena = {0};

    storage.deadline_ms = clock_now_ms() + MAX_WRITE_MS;
    enum status status =
        storage_write(&storage, NULL, note_uri(site, &arena), bytes_of(&note, sizeof note), err);

    arena_release(&arena);
    return status;
}

static void *run(void *argument)
{
    struct end_writer *writer = argument;
    struct rate rate = {.per_second = WRITES_PER_SECOND, .burst = MAX_WRITES_AT_ONCE};
    uint64_t written = 0;
    bool failing = false, last_try = false;
    struct error err;

    pthread_mutex_lock(&writer->mutex);
    while (!last_try) {
        uint64_t number = writer->reached;
        int64_t now_ms = clock_now_ms();
        int64_t wait_ms = number == written ? NEVER : rate_wait_ms(&rate, now_ms);

        last_try = writer->closing;
        if (!last_try && wait_ms > 0) {
            clock_wait(&writer->changed, &writer->mutex, clock_after(now_ms, wait_ms));
        } else if (number > written) {
            pthread_mutex_unlock(&writer->mutex);
            rate_spend(&rate);
            if (write_object(writer->site, number, &err) == STATUS_OK)
                written = number;
            else if (!failing)
                log_warning("cannot note where the log ends: %s", err.message);
            failing = written < number;
            pthread_mutex_lock(&writer->mutex);
        }
    }
    pthread_mutex_unlock(&writer->mutex);
    return NULL;
}

struct end_writer *end_writer_new(const struct object_site *site)
{
    struct end_writer *writer = memory_zeroed(sizeof *writer);

    *writer = (struct end_writer){.site = site,
                                  .file = open(site->end_path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600),
                                  .mutex = PTHREAD_MUTEX_INITIALIZER,
                                  .changed = PTHREAD_COND_INITIALIZER};
    writer->thread = thread_start("wal-end", run, writer);
    return writer;
}

void end_writer_advance(struct end_writer *writer, uint64_t number)
{
    struct note note = note_of(writer->site, number);

    pthread_mutex_lock(&writer->mutex);
    writer->reached = number;
    pthread_cond_signal(&writer->changed);
    pthread_mutex_unlock(&writer->mutex);
    if (writer->file >= 0 && !files_write_at(writer->file, 0, bytes_of(&note, sizeof note))) {
        log_warning("cannot write to %s; the log's end is now noted in its bucket alone",
                    writer->site->end_path);
        close(writer->file);
        writer->file = -1;
    }
}

void end_writer_free(struct end_writer *writer)
{
    if (!writer)
        return;
    pthread_mutex_lock(&writer->mutex);
    writer->closing = true;
    pthread_cond_signal(&writer->changed);
    pthread_mutex_unlock(&writer->mutex);
    pthread_join(writer->thread, NULL);
    if (writer->file >= 0)
        close(writer->file);
    free(writer);
}
