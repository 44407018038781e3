/* Opening, replaying and closing the log. */
#include "wal/index.h"

#include "base/pool.h"
#include "base/random.h"
#include "wal/space.h"

#include <stdlib.h>

static enum status replay_frame(void *context, struct log_place place, struct bytes frame, struct error *err)
{
    for (struct cursor in = cursor_over(frame); cursor_left(&in) > 0;) {
        struct entry entry;

        TRY(entry_decode(&in, &entry, err));
        index_entry(context, &entry, place);
        place.offset += (int64_t)entry.size;
    }
    return STATUS_OK;
}

static int by_age(struct map_entry *left, struct map_entry *right)
{
    const struct key *a = CONTAINER_OF(left, struct key, by_name),
                     *b = CONTAINER_OF(right, struct key, by_name);

    return COMPARE(a->entry.sequence, b->entry.sequence);
}

static void free_all(struct wal *wal)
{
    FOR_EACH_STREAM(stream, wal)
    {
        stream_forget(wal, stream);
    }
    while (wal->keys.head)
        key_forget(wal, MAP_OWNER(wal->keys.head, struct key, by_name));
    for (struct link *link = wal->segments.first, *next; link; link = next) {
        next = link->next;
        free(CONTAINER_OF(link, struct segment, in_log));
    }
    timers_free(&wal->timers);
    wal->log->backend->close(wal->log);

    free(wal->stopped);
    free(wal);
}

enum status wal_open(struct log *log, const struct wal_config *config, struct wal **out, struct error *err)
{
    struct wal *wal = memory_zeroed(sizeof *wal);

    *wal = (struct wal){.log = log,
                        .config = *config,
                        .epoch = 1 + (uint64_t)random_below(INT64_MAX),
                        .needs_cleaning = true};
    space_init(&wal->space);
    pthread_mutex_init(&wal->mutex, NULL);
    pthread_cond_init(&wal->changed, NULL);
    if (log->backend->recover(log, replay_frame, wal, err) != STATUS_OK) {
        free_all(wal);
        return err->status;
    }
    /* The cleaner forgets keys from the oldest on, and its copies have put them out of order in the log. */
    map_sort(&wal->keys, by_age);
    wal->writer = thread_start("wal", writer_run, wal);
    *out = wal;
    return STATUS_OK;
}

void wal_configure(struct wal *wal, const struct wal_config *config)
{
    pthread_mutex_lock(&wal->mutex);
    wal->config = *config;
    wal->needs_cleaning = true;
    pthread_cond_signal(&wal->changed);
    pthread_mutex_unlock(&wal->mutex);
}

void wal_close(struct wal *wal)
{
    if (!wal)
        return;
    pthread_mutex_lock(&wal->mutex);
    wal->closing = true;
    pthread_cond_signal(&wal->changed);
    pthread_mutex_unlock(&wal->mutex);
    pthread_join(wal->writer, NULL);
    free_all(wal);
}

enum status wal_check(struct wal *wal, struct error *err)
{
    pthread_mutex_lock(&wal->mutex);
    enum status status = wal->stopped ? error_set(err, STATUS_UNAVAILABLE, "%s", wal->stopped) : STATUS_OK;
    pthread_mutex_unlock(&wal->mutex);
    return status;
}

enum status wal_confirm(struct wal *wal, struct error *err)
{
    enum status status = wal->log->backend->confirm ? wal->log->backend->confirm(wal->log, err) : STATUS_OK;

    if (status == STATUS_CONFLICT) {
        pthread_mutex_lock(&wal->mutex);
        wal_stop(wal, err);
        pthread_mutex_unlock(&wal->mutex);
    }
    if (status != STATUS_OK)
        return err->status = STATUS_UNAVAILABLE;
    return STATUS_OK;
}
