/* When a stream is flushed, and what a flush does to it. A stream is in one of these states:
 *
 * - Idle: it has no rows to flush, and no timer.
 * - Waiting: its timer is set for when its oldest row has waited long enough, or its back-off ends.
 * - Due: it is in the log's `due` list, and `on_due` has been called.
 * - Locked: a flush or a discard has it. It has no timer, and is not in that list.
 *
 * stream_reschedule() works the state out afresh from the stream's rows, under the log's lock. */
#include "wal/index.h"

#include "base/backoff.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/units.h"
#include "wal/backlog_share.h"

#define MAX_WAIT_UNDER_PRESSURE_MS SECOND_MS

static const struct backoff_policy flush_backoff = {SECOND_MS / 2, MINUTE_MS, JITTER_NONE};

/* A hold seldom lifts by itself, so held rows are tried less often. */
static const struct backoff_policy held_backoff = {15 * SECOND_MS, HOUR_MS, JITTER_NONE};

bool wal_is_under_pressure(const struct wal *wal)
{
    return wal->space.is_low || backlog_is_filling(wal);
}

static bool is_full(const struct stream *stream)
{
    return stream->bytes >= stream->triggers.bytes || stream->rows >= stream->triggers.rows;
}

static bool has_rows_through(const struct stream *stream, int64_t sequence)
{
    return stream->batches.first &&
           CONTAINER_OF(stream->batches.first, struct batch, in_stream)->position.sequence <= sequence;
}

static bool has_replaced_rows(const struct stream *stream)
{
    return has_rows_through(stream, stream->replaced_through);
}

static bool has_urgent_rows(const struct wal *wal, const struct stream *stream)
{
    return has_rows_through(stream, wal->space.urgent_through);
}

static int64_t oldest_ms_of(const struct stream *stream)
{
    return CONTAINER_OF(stream->batches.first, struct batch, in_stream)->position.time_ms;
}

static int64_t due_ms_of(const struct wal *wal, const struct stream *stream)
{
    if (!stream->batches.first || stream->flush_locked)
        return NEVER;
    if (is_full(stream) || has_replaced_rows(stream) || has_urgent_rows(wal, stream))
        return stream->retry_ms;

    /* Even under pressure rows wait a moment, or tables would flush their batches one by one. */
    int64_t wait_ms = stream->triggers.wait_ms;

    if (wal_is_under_pressure(wal))
        wait_ms = MIN(wait_ms, MAX_WAIT_UNDER_PRESSURE_MS);
    int64_t due_ms = clock_after(oldest_ms_of(stream), wait_ms);

    /* The flush that failed may have been requested or early, long before the rows were due. It is retried
     * within a minute all the same. */
    if (stream->failures > 0)
        due_ms = MIN(due_ms, stream->failed_ms + flush_backoff.max_ms);
    return MAX(due_ms, stream->retry_ms);
}

void stream_reschedule(struct wal *wal, struct stream *stream)
{
    backlog_share_recount(wal, stream);

    int64_t due_ms = due_ms_of(wal, stream);
    bool due = due_ms <= clock_now_ms();

    wal->streams_with_rows -= stream->counted_with_rows;
    stream->counted_with_rows = stream->batches.first != NULL;
    wal->streams_with_rows += stream->counted_with_rows;
    if (!due && due_ms < timers_next_ms(&wal->timers))
        pthread_cond_signal(&wal->changed);
    timers_set(&wal->timers, &stream->timer, due ? NEVER : due_ms);
    if (!due) {
        list_remove(&stream->due);
    } else if (!stream->due.list) {
        list_append(&wal->due, &stream->due);
        if (wal->on_due)
            wal->on_due(wal->due_context);
    }
}

void wal_watch(struct wal *wal, void (*on_due)(void *context), void *context)
{
    pthread_mutex_lock(&wal->mutex);
    wal->on_due = on_due;
    wal->due_context = context;
    FOR_EACH_STREAM(stream, wal)
    {
        stream_reschedule(wal, stream);
    }
    wal->needs_cleaning = true;
    pthread_cond_signal(&wal->changed);
    pthread_mutex_unlock(&wal->mutex);
}

static const char *cause_of(const struct wal *wal, const struct stream *stream)
{
    if (!stream->triggers.rows)
        return "were in the log at the start";
    if (has_replaced_rows(stream))
        return "were in the log when the table was replaced";
    if (stream->rows >= stream->triggers.rows)
        return "have reached sinter.flush.max-rows";
    if (stream->bytes >= stream->triggers.bytes)
        return "have reached sinter.flush.max-bytes";
    if (wal->space.is_low || has_urgent_rows(wal, stream))
        return "are flushed early, since disk space is low";
    if (wal_is_under_pressure(wal))
        return "are flushed early, since the log is half full";
    bool has_waited = clock_after(oldest_ms_of(stream), stream->triggers.wait_ms) <= clock_now_ms();

    if (stream->failures > 0 && !has_waited)
        return "are left from a flush that failed";
    return "have waited for sinter.flush.max-wait";
}

static const char *explain(const struct wal *wal, const struct stream *stream, struct arena *arena)
{
    return arena_printf(arena, "%lld rows (%s) %s", (long long)stream->rows, units_size(stream->bytes).text,
                        cause_of(wal, stream));
}

bool wal_lock_due(struct wal *wal, struct arena *arena, struct stream_name *table, const char **reason)
{
    pthread_mutex_lock(&wal->mutex);
    struct link *link = list_take_first(&wal->due);

    if (link) {
        struct stream *stream = CONTAINER_OF(link, struct stream, due);

        stream->flush_locked = true;
        *table = stream_copy_name(stream, arena);
        *reason = explain(wal, stream, arena);
    }
    pthread_mutex_unlock(&wal->mutex);
    return link != NULL;
}

bool wal_lock_stream(struct wal *wal, const char *uuid)
{
    pthread_mutex_lock(&wal->mutex);
    struct stream *stream = stream_for(wal, uuid);
    bool was_unlocked = !stream->flush_locked;

    stream->flush_locked = true;
    stream_reschedule(wal, stream);
    pthread_mutex_unlock(&wal->mutex);
    return was_unlocked;
}

void wal_release(struct wal *wal, const char *uuid, const char *failure, bool keep_locked)
{
    pthread_mutex_lock(&wal->mutex);
    struct stream *stream = stream_for(wal, uuid);
    int64_t wait_ms = backoff_wait_ms(stream->hold_code ? held_backoff : flush_backoff, stream->failures);

    stream->flush_locked = keep_locked;
    stream->failures = failure ? stream->failures + 1 : 0;
    stream->failed_ms = clock_now_ms();
    stream->retry_ms = failure ? stream->failed_ms + wait_ms : 0;
    memory_replace_text(&stream->failure, failure);
    stream_reschedule(wal, stream);
    pthread_mutex_unlock(&wal->mutex);
}

void wal_rename(struct wal *wal, const struct stream_name *table)
{
    pthread_mutex_lock(&wal->mutex);
    struct stream *stream = stream_find(wal, table->uuid);

    if (stream)
        stream_set_name(stream, table);
    pthread_mutex_unlock(&wal->mutex);
}

/* The table's mark already keeps the rows from being flushed twice, so they go even if the note cannot be
 * written. That is what lets a full disk recover. */
void wal_trim(struct wal *wal, const char *uuid, const struct mark *flushed, int64_t root_id)
{
    struct arena arena = {0};
    struct error err;

    pthread_mutex_lock(&wal->mutex);
    struct entry entry = stream_entry_of(stream_for(wal, uuid), &arena);
    pthread_mutex_unlock(&wal->mutex);

    entry.stream.dead_through = MAX(entry.stream.dead_through, flushed->sequence);
    entry.stream.confirmed = *flushed;
    entry.stream.confirmed_root_id = root_id;
    enum status status = wal_write_note(wal, &entry, &err);

    arena_release(&arena);
    if (status == STATUS_OK)
        return;
    log_warning("cannot note a flush in the log: %s", err.message);
    pthread_mutex_lock(&wal->mutex);
    struct stream *stream = stream_for(wal, uuid);

    stream->dead_through = MAX(stream->dead_through, flushed->sequence);
    stream->confirmed = *flushed;
    stream->confirmed_root_id = root_id;
    stream_trim(wal, stream);
    stream_reschedule(wal, stream);
    pthread_cond_signal(&wal->changed);
    pthread_mutex_unlock(&wal->mutex);
}
