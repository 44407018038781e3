/* Gives disk space back. A segment is removed once nothing in it is live and no reader has it pinned.
 *
 * Some entries outlive the rows around them: idempotency keys, the streams' own entries, and rows that are
 * held or slow to flush. These are first copied to the end of the log, if that frees at least as much as it
 * writes. An item moves in the index only once its copy is durable. A crash may then leave an entry in the
 * log twice, which the replay allows for.
 *
 * It runs on the writer thread. A step copies about 1 MB or removes one segment, so appends are not held up
 * for long. */
#include "wal/index.h"

#include "base/clock.h"
#include "base/log.h"
#include "wal/space.h"

#include <stdlib.h>

#define STEP_BYTES MIB
#define SMALL_SEGMENT_BYTES (4 * KIB)
#define ROWS_MOVE_AFTER_MS (10 * MINUTE_MS)
#define STREAM_LIFETIME_MS (30 * DAY_MS)
#define RECHECK_MS MINUTE_MS

static void warn_of_forgotten_keys(struct wal *wal, int64_t age_ms, size_t max_keys)
{
    pthread_mutex_unlock(&wal->mutex);
    log_warning("idempotency keys are forgotten after %lld s, sooner than wal.idempotency-window, since "
                "memory-limit has room for %zu of them",
                (long long)(age_ms / SECOND_MS), max_keys);
    pthread_mutex_lock(&wal->mutex);
}

void cleaner_forget_keys(struct wal *wal)
{
    if (!wal->keys.head)
        return;
    size_t max_keys = (size_t)index_max_bytes() / sizeof(struct key);
    int64_t now_ms = clock_now_ms();
    struct key *oldest;

    while ((oldest = MAP_OWNER(wal->keys.head, struct key, by_name)) && !oldest->pending) {
        int64_t used_ms = oldest->entry.time_ms;
        bool has_expired = used_ms < now_ms - wal->config.key_lifetime_ms;

        if (!has_expired && map_size(&wal->keys) <= max_keys)
            break;
        key_forget(wal, oldest);
        if (!has_expired && now_ms >= wal->keys_warned_ms + HOUR_MS) {
            wal->keys_warned_ms = now_ms;
            warn_of_forgotten_keys(wal, now_ms - used_ms, max_keys);
        }
    }
}

/* A stream's entry must outlast its dead rows, or a discard would be undone by the next start. */
static void forget_streams(struct wal *wal, int64_t now_ms)
{
    uint64_t first_segment = UINT64_MAX;

    if (wal->segments.first)
        first_segment = CONTAINER_OF(wal->segments.first, struct segment, in_log)->number;
    FOR_EACH_STREAM(stream, wal)
    {
        bool in_use =
            stream->batches.first || stream->set_aside.first || stream->flush_locked || stream->queued;
        bool may_have_dead_rows = stream->last_segment >= first_segment;
        bool has_recent_entry = stream->item.segment && stream->active_ms >= now_ms - STREAM_LIFETIME_MS;

        if (!in_use && !may_have_dead_rows && !has_recent_entry)
            stream_forget(wal, stream);
    }
}

/* Whether no flush will take the batch soon. While space is low, a failed flush is reason enough. */
static bool is_held(const struct wal *wal, const struct batch *batch)
{
    if (batch->stream->hold_code || batch_is_set_aside(batch))
        return true;
    return wal->space.is_low && batch->stream->failure;
}

static bool has_only_held_rows(const struct wal *wal, const struct segment *segment)
{
    for (struct link *link = segment->items.first; segment->batch_count > 0 && link; link = link->next) {
        struct item *item = CONTAINER_OF(link, struct item, in_segment);

        if (item->kind == ENTRY_ROWS && !is_held(wal, CONTAINER_OF(item, struct batch, item)))
            return false;
    }
    return true;
}

/* Each start leaves a small segment behind, so small sealed segments are merged whatever that frees. */
static bool frees_enough(const struct wal *wal, const struct segment *segment)
{
    int64_t dead_bytes = segment->size - segment->live_bytes;

    if (segment == wal->open_segment)
        return dead_bytes >= MAX(segment->live_bytes, SMALL_SEGMENT_BYTES);
    return dead_bytes >= segment->live_bytes || segment->size < SMALL_SEGMENT_BYTES;
}

/* Recent rows will probably be flushed soon, and copying them would be wasted. */
static bool is_worth_emptying(const struct wal *wal, const struct segment *segment, int64_t now_ms)
{
    if (!frees_enough(wal, segment))
        return false;
    return segment->written_ms < now_ms - ROWS_MOVE_AFTER_MS || has_only_held_rows(wal, segment);
}

struct move {
    struct item *item;
    int64_t offset;
    size_t size;
};

/* Neighbouring entries are read in one call. */
static enum status read_moves(const char *path, const struct move *moves, size_t count, struct buffer *frame,
                              struct error *err)
{
    for (size_t i = 0, end; i < count; i = end) {
        size_t size = moves[i].size;

        for (end = i + 1; end < count && moves[end].offset == moves[i].offset + (int64_t)size; end++)
            size += moves[end].size;
        TRY(log_read(path, moves[i].offset, buffer_reserve(frame, size), size, err));
        buffer_resize(frame, frame->size + size);
    }
    return STATUS_OK;
}

/* A batch may be trimmed while the lock is released, so this retains it. Other items change only on this
 * thread. */
static enum status move_items(struct wal *wal, struct segment *segment, struct arena *arena,
                              struct error *err)
{
    const char *path = wal->log->backend->path(wal->log, arena, segment->number);
    struct buffer *frame = buffer_in(arena);
    struct move *moves = NULL;
    struct log_place place = {0};
    size_t count = 0, bytes = 0;

    for (struct link *link = segment->items.first; link && bytes < STEP_BYTES; link = link->next) {
        struct item *item = CONTAINER_OF(link, struct item, in_segment);

        *ARENA_PUSH(arena, moves, count) = (struct move){item, item->offset, item->size};
        bytes += item->size;
        if (item->kind == ENTRY_ROWS)
            CONTAINER_OF(item, struct batch, item)->users++;
    }
    pthread_mutex_unlock(&wal->mutex);
    enum status status = read_moves(path, moves, count, frame, err);
    pthread_mutex_lock(&wal->mutex);
    if (status == STATUS_OK)
        status = frame_write(wal, &(struct bytes){frame->data, frame->size}, 1, &place, err);

    for (size_t i = 0; i < count; place.offset += (int64_t)moves[i++].size) {
        if (status == STATUS_OK && moves[i].item->segment)
            item_place(moves[i].item, wal->open_segment, place.offset);
        if (moves[i].item->kind == ENTRY_ROWS)
            batch_release(wal, CONTAINER_OF(moves[i].item, struct batch, item));
    }
    if (status == STATUS_OK)
        wal->open_segment->size = place.offset;
    return status;
}

/* On a full disk, a few keys or held rows would keep a whole segment, and so keep the disk full. The reserve
 * makes room for their copies. They are then all copied at once, before an append can take that room. */
static enum status empty_segment(struct wal *wal, struct segment *segment, struct arena *arena,
                                 struct error *err)
{
    enum status status = move_items(wal, segment, arena, err);

    if (status != STATUS_OVERLOADED || !space_make_room(wal, arena, segment->live_bytes))
        return status;
    while (segment->items.first) {
        struct arena step = {0};

        status = move_items(wal, segment, &step, err);
        arena_release(&step);
        TRY(status);
    }
    return STATUS_OK;
}

static enum status remove_segment(struct wal *wal, struct segment *segment, struct error *err)
{
    pthread_mutex_unlock(&wal->mutex);
    enum status status = wal->log->backend->trim(wal->log, segment->number, err);
    pthread_mutex_lock(&wal->mutex);
    TRY(status);
    list_remove(&segment->in_log);
    free(segment);
    space_note_trim(wal);
    return STATUS_OK;
}

/* A segment that needs no copying comes first, since a full disk may have no room for copies. Otherwise the
 * oldest is chosen or, while space is low, the one that needs the least copying. */
static struct segment *choose_segment(struct wal *wal, int64_t now_ms)
{
    struct segment *chosen = NULL;

    for (struct link *link = wal->segments.first; link; link = link->next) {
        struct segment *segment = CONTAINER_OF(link, struct segment, in_log);

        if (!segment->items.first && segment->pins == 0)
            return segment;
        bool is_better = !chosen || (wal->space.is_low && segment->live_bytes < chosen->live_bytes);

        if (is_better && segment->items.first && is_worth_emptying(wal, segment, now_ms))
            chosen = segment;
    }
    return chosen;
}

int64_t cleaner_step(struct wal *wal)
{
    int64_t now_ms = clock_now_ms();
    struct segment *segment = wal->stopped ? NULL : choose_segment(wal, now_ms);
    struct arena arena = {0};
    struct error err;
    enum status status;

    wal->needs_cleaning = false;
    if (!segment) {
        if (now_ms >= wal->streams_checked_ms + RECHECK_MS) {
            wal->streams_checked_ms = now_ms;
            forget_streams(wal, now_ms);
        }
        return wal->keys.head || wal->rows > 0 ? now_ms + RECHECK_MS : NEVER;
    }
    if (segment == wal->open_segment) {
        wal->log->backend->seal(wal->log);
        wal->open_segment = NULL;
    }
    if (segment->items.first)
        status = empty_segment(wal, segment, &arena, &err);
    else
        status = remove_segment(wal, segment, &err);
    arena_release(&arena);
    if (status != STATUS_OK && !wal->cleaning_fails) {
        pthread_mutex_unlock(&wal->mutex);
        log_warning("cannot shorten the log: %s", err.message);
        pthread_mutex_lock(&wal->mutex);
    }
    wal->cleaning_fails = status != STATUS_OK;
    return wal->cleaning_fails ? now_ms + RECHECK_MS : now_ms;
}
