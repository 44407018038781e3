/* Group commit. Appends queue while a frame is being synced, and all go into the next. The writer thread also
 * runs the flush timers and the cleaner, and watches the disk space. */
#include "wal/index.h"

#include "base/budget.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/metrics.h"
#include "base/text.h"
#include "base/units.h"
#include "wal/backlog_share.h"
#include "wal/space.h"

#include <semaphore.h>

#define FRAME_BYTES (4 * MIB)

/* On a full disk, a segment's keys must fit in the log's reserve to be copied out of it. */
#define MAX_SEGMENT_KEYS 16384

static bool has_key(const struct wal_append *append)
{
    return append->key.name[0] || append->key.name[1];
}

static struct wal_receipt receipt_of(const struct key *key)
{
    return (struct wal_receipt){key->entry.sequence, key->entry.row_count, key->entry.skipped, true};
}

bool wal_recall(struct wal *wal, const struct wal_key *wanted, struct wal_receipt *receipt)
{
    pthread_mutex_lock(&wal->mutex);
    const struct key *key = key_find(wal, wanted);
    bool found = key && !key->pending && key->entry.key.body == wanted->body;

    if (found)
        *receipt = receipt_of(key);
    pthread_mutex_unlock(&wal->mutex);
    return found;
}

static enum status check_room(struct wal *wal, struct wal_append *append, struct error *err)
{
    for (size_t i = 0; i < append->part_count; i++)
        append->bytes += (int64_t)(append->parts[i].directory.size + append->parts[i].data.size);
    bool over = wal->bytes + wal->queued_bytes + append->bytes > wal->config.max_backlog_bytes;

    if (append->part_count == 0 || (!over && wal->index_bytes < budget_share(BUDGET_WAL) / 2))
        return backlog_share_check(wal, append, err);
    append->refusal = REFUSED_BACKLOG;
    if (append->bytes > wal->config.max_backlog_bytes)
        return error_set(err, STATUS_OVERLOADED,
                         "these rows alone (%s) exceed wal.max-backlog; send fewer at a time, or raise it",
                         units_size(append->bytes).text);
    return error_set(err, STATUS_OVERLOADED,
                     "the backlog of unflushed rows (%s) has reached %s; see GET /api/v1/wal",
                     units_size(wal->bytes).text,
                     over ? "wal.max-backlog" : "the number of batches that memory-limit allows");
}

/* Registering a table's metadata again makes a second table with its UUID. A stream has the rows of one. */
static enum status join_stream(struct wal *wal, struct wal_append *append, const struct stream_name *table,
                               struct error *err)
{
    struct stream *stream = stream_for(wal, table->uuid);

    if (text_equal(stream->hold_code, HOLD_SCHEMA_CHANGED)) {
        /* The new rows do not wait for the next look at the held ones. */
        stream->failures = 0;
        stream->retry_ms = MIN(stream->retry_ms, clock_now_ms() + SECOND_MS);
    } else if (stream->hold_code) {
        append->refusal = REFUSED_HELD;
        return error_set(err, STATUS_CONFLICT,
                         "earlier rows for table %s are held, since %s. Mend that and POST a flush, or "
                         "export and discard them at /api/v1/wal/%s/rows",
                         table->name.table, stream->hold_reason, stream->uuid);
    }
    if ((stream->batches.first || stream->queued) &&
        !stream_name_equal(table, &(struct stream_name){
                                      stream->uuid, stream->catalog, {stream->namespace, stream->table}})) {
        append->refusal = REFUSED_OTHER_NAME;
        return error_set(err, STATUS_CONFLICT,
                         "table %s has the same UUID as table %s of catalog %s, which has unflushed rows; "
                         "post rows to only one of them",
                         table->name.table, stream->table, stream->catalog);
    }
    stream_set_name(stream, table);
    stream->queued++;
    return STATUS_OK;
}

static void leave_streams(struct wal *wal, const struct wal_part *parts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        stream_find(wal, parts[i].table.uuid)->queued--;
}

static enum status join_streams_if_room(struct wal *wal, struct wal_append *append, struct error *err)
{
    size_t joined = 0;

    while (joined < append->part_count &&
           join_stream(wal, append, &append->parts[joined].table, err) == STATUS_OK)
        joined++;
    if (joined == append->part_count && check_room(wal, append, err) == STATUS_OK)
        return STATUS_OK;
    leave_streams(wal, append->parts, joined);
    return err->status;
}

/* Sets *queued unless the append is settled at once. */
static enum status admit(struct wal *wal, struct wal_append *append, bool *queued, struct error *err)
{
    struct key *key = has_key(append) ? key_find(wal, &append->key) : NULL;

    if (key && key->entry.key.body != append->key.body) {
        append->refusal = REFUSED_KEY_REUSED;
        return error_set(err, STATUS_CONFLICT,
                         "this Idempotency-Key has been used with another body; use a new key");
    }
    if (key) {
        append->receipt = receipt_of(key);
        if ((*queued = key->pending != NULL))
            list_append(&key->pending->duplicates, &append->link);
        return STATUS_OK;
    }
    if (wal->stopped)
        return error_set(err, STATUS_UNAVAILABLE, "%s", wal->stopped);
    TRY(join_streams_if_room(wal, append, err));
    if (has_key(append))
        key_add(wal, &(struct key_entry){.key = append->key, .time_ms = clock_now_ms()})->pending = append;
    wal->queued_bytes += append->bytes;
    list_append(&wal->queue, &append->link);
    pthread_cond_signal(&wal->changed);
    *queued = true;
    return STATUS_OK;
}

void wal_append(struct wal *wal, struct wal_append *append)
{
    struct error err;
    bool queued = false;

    pthread_mutex_lock(&wal->mutex);
    enum status status = admit(wal, append, &queued, &err);
    pthread_mutex_unlock(&wal->mutex);
    if (!queued)
        append->done(append, status == STATUS_OK ? NULL : &err);
}

struct note {
    struct wal_append append;
    sem_t done;
    struct error *err;
};

static void on_noted(struct wal_append *append, const struct error *failure)
{
    struct note *note = CONTAINER_OF(append, struct note, append);

    *note->err = failure ? *failure : (struct error){0};
    sem_post(&note->done);
}

enum status wal_write_note(struct wal *wal, struct entry *entry, struct error *err)
{
    struct note note = {.append = {.done = on_noted, .entry = entry}, .err = err};

    sem_init(&note.done, 0, 0);
    wal_append(wal, &note.append);
    while (sem_wait(&note.done) != 0)
        continue;
    sem_destroy(&note.done);
    return err->status;
}

void wal_stop(struct wal *wal, struct error *cause)
{
    error_wrap(cause, "the log has stopped, and takes no rows until Sinter is restarted");
    if (wal->stopped)
        return;
    log_error("%s", cause->message);
    wal->stopped = memory_strdup(cause->message);
}

static bool is_full(const struct wal *wal, const struct segment *segment)
{
    return segment->size >= space_segment_bytes(wal) ||
           segment->items.count - segment->batch_count >= MAX_SEGMENT_KEYS;
}

enum status frame_write(struct wal *wal, const struct bytes *parts, size_t count, struct log_place *place,
                        struct error *err)
{
    if (wal->stopped)
        return error_set(err, STATUS_UNAVAILABLE, "%s", wal->stopped);
    if (wal->open_segment && is_full(wal, wal->open_segment)) {
        wal->log->backend->seal(wal->log);
        wal->open_segment = NULL;
    }
    pthread_mutex_unlock(&wal->mutex);
    enum status status = wal->log->backend->append(wal->log, parts, count, place, err);
    pthread_mutex_lock(&wal->mutex);

    if (status == STATUS_OK)
        wal->open_segment = segment_for(wal, place->segment);
    if (status == STATUS_OUTCOME_UNKNOWN)
        wal_stop(wal, err);
    return status;
}

/* The appends of one frame. */
struct group_commit {
    struct arena arena;
    struct list appends;
    struct entry *entries;
    size_t entry_count;
    struct bytes *parts;
    size_t part_count;
    size_t batch_count;
    int64_t bytes; /* of rows */
};

static void add_entry(struct group_commit *group, struct entry entry)
{
    struct buffer *encoded = buffer_in(&group->arena);

    entry_encode(encoded, &entry);
    *ARENA_PUSH(&group->arena, group->entries, group->entry_count) = entry;
    *ARENA_PUSH(&group->arena, group->parts, group->part_count) = buffer_bytes(encoded);
    if (entry.kind == ENTRY_ROWS)
        *ARENA_PUSH(&group->arena, group->parts, group->part_count) = entry.rows.part.data;
}

static void add_append(struct wal *wal, struct group_commit *group, struct wal_append *append)
{
    /* A mark's time must not be before that of any batch which it covers. */
    wal->last_time_ms = MAX(wal->last_time_ms, clock_now_ms());
    if (append->entry) {
        add_entry(group, *append->entry);
        return;
    }
    struct mark position = {wal->epoch, ++wal->last_sequence, wal->last_time_ms};

    group->batch_count += append->part_count;
    group->bytes += append->bytes;
    append->receipt = (struct wal_receipt){.sequence = position.sequence, .skipped = append->skipped};
    for (size_t i = 0; i < append->part_count; i++) {
        append->receipt.row_count += append->parts[i].row_count;
        add_entry(group, (struct entry){.kind = ENTRY_ROWS, .rows = {position, append->parts[i]}});
    }
    if (has_key(append))
        add_entry(group, (struct entry){.kind = ENTRY_KEY,
                                        .key = {append->key, position.sequence, append->receipt.row_count,
                                                position.time_ms, append->skipped}});
}

static void index_group(struct wal *wal, const struct group_commit *group, struct log_place place)
{
    bool was_under_pressure = wal_is_under_pressure(wal);

    for (const struct entry *entry = group->entries; entry < group->entries + group->entry_count; entry++) {
        struct stream *stream = index_entry(wal, entry, place);

        place.offset += (int64_t)entry->size;
        if (entry->kind == ENTRY_ROWS) {
            stream->triggers = entry->rows.part.triggers;
            metrics_add(COUNT_ROWS_APPENDED, entry->rows.part.row_count);
        }
        if (stream)
            stream_reschedule(wal, stream);
    }
    if (!was_under_pressure && wal_is_under_pressure(wal)) {
        FOR_EACH_STREAM(stream, wal)
        stream_reschedule(wal, stream);
    }
}

static void finish(struct wal_append *append, const struct error *failure)
{
    if (failure && failure->status == STATUS_OVERLOADED)
        append->refusal = REFUSED_DISK_FULL;
    for (struct link *link; (link = list_take_first(&append->duplicates));) {
        struct wal_append *duplicate = CONTAINER_OF(link, struct wal_append, link);

        duplicate->receipt = append->receipt;
        duplicate->receipt.replayed = true;
        finish(duplicate, failure);
    }
    append->done(append, failure);
}

/* Where space is low, notes and rows go into frames of their own, so that no note is refused with rows. */
static void gather(struct wal *wal, struct group_commit *group)
{
    while (wal->queue.first && group->bytes < FRAME_BYTES) {
        struct wal_append *append = CONTAINER_OF(wal->queue.first, struct wal_append, link);
        bool is_other_kind = group->appends.first && (append->part_count > 0) != (group->batch_count > 0);

        if (is_other_kind && space_is_low(wal))
            break;
        list_append(&group->appends, &append->link);
        add_append(wal, group, append);
    }
}

static enum status write_rows(struct wal *wal, const struct group_commit *group, struct log_place *place,
                              struct error *err)
{
    enum status status = space_admit(wal, group->bytes, group->batch_count, err);

    if (status == STATUS_OK)
        status = frame_write(wal, group->parts, group->part_count, place, err);
    if (status == STATUS_OK)
        space_note_write(wal, group->bytes);
    else if (status == STATUS_OVERLOADED)
        space_note_refusal(wal);
    return status;
}

/* A note of a flush or a discard lets rows go, so it may use the space that is set aside. */
static enum status write_notes(struct wal *wal, struct group_commit *group, struct log_place *place,
                               struct error *err)
{
    enum status status = frame_write(wal, group->parts, group->part_count, place, err);
    int64_t bytes = 0;

    if (status != STATUS_OVERLOADED)
        return status;
    for (size_t i = 0; i < group->part_count; i++)
        bytes += (int64_t)group->parts[i].size;
    if (!space_make_room(wal, &group->arena, bytes))
        return status;
    return frame_write(wal, group->parts, group->part_count, place, err);
}

static void commit_group(struct wal *wal)
{
    struct group_commit group = {0};
    struct log_place place;
    struct error err;

    gather(wal, &group);
    enum status status = group.batch_count > 0 ? write_rows(wal, &group, &place, &err)
                                               : write_notes(wal, &group, &place, &err);
    bool written = status == STATUS_OK;

    wal->queued_bytes -= group.bytes;
    metrics_add(COUNT_WAL_SYNCS, written);
    if (written)
        index_group(wal, &group, place);
    for (size_t i = 0; i < group.entry_count; i++) {
        if (group.entries[i].kind == ENTRY_ROWS)
            leave_streams(wal, &group.entries[i].rows.part, 1);
        else if (group.entries[i].kind == ENTRY_KEY && !written)
            key_forget(wal, key_find(wal, &group.entries[i].key.key));
    }
    pthread_mutex_unlock(&wal->mutex);
    for (struct link *link; (link = list_take_first(&group.appends));)
        finish(CONTAINER_OF(link, struct wal_append, link), written ? NULL : &err);
    arena_release(&group.arena);
    pthread_mutex_lock(&wal->mutex);
}

static void report_idle(struct wal *wal)
{
    if (!wal->log->backend->idle)
        return;
    pthread_mutex_unlock(&wal->mutex);
    wal->log->backend->idle(wal->log);
    pthread_mutex_lock(&wal->mutex);
}

void *writer_run(void *argument)
{
    struct wal *wal = argument;
    int64_t clean_ms = 0;

    pthread_mutex_lock(&wal->mutex);
    while (!wal->closing || wal->queue.first) {
        if (wal->queue.first) {
            commit_group(wal);
            if (!wal->queue.first)
                report_idle(wal);
        }
        int64_t watch_ms = space_watch(wal);

        for (struct timer *timer; (timer = timers_take_due(&wal->timers, clock_now_ms()));)
            stream_reschedule(wal, CONTAINER_OF(timer, struct stream, timer));
        cleaner_forget_keys(wal);
        if (wal->needs_cleaning || clean_ms <= clock_now_ms())
            clean_ms = cleaner_step(wal);
        if (!wal->queue.first && !wal->needs_cleaning && !wal->closing)
            clock_wait(&wal->changed, &wal->mutex,
                       MIN(MIN(clean_ms, watch_ms), timers_next_ms(&wal->timers)));
    }
    pthread_mutex_unlock(&wal->mutex);
    return NULL;
}
