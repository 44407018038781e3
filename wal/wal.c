/* Opening and closing the log, and what readers see of it. */
#include "wal/index.h"

#include "base/pool.h"
#include "base/random.h"
#include "base/reserve.h"
#include "base/text.h"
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

    return (a->entry.sequence > b->entry.sequence) - (a->entry.sequence < b->entry.sequence);
}

static void free_all(struct wal *wal)
{
    FOR_EACH_STREAM(stream, wal)
    stream_forget(wal, stream);
    while (wal->keys.head)
        key_forget(wal, MAP_OWNER(wal->keys.head, struct key, by_name));
    for (struct link *link = wal->segments.first, *next; link; link = next) {
        next = link->next;
        free(CONTAINER_OF(link, struct segment, in_log));
    }
    timers_free(&wal->timers);
    wal->log->backend->close(wal->log);
    free(wal->space);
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
    wal->space = space_new();
    pthread_mutex_init(&wal->mutex, NULL);
    pthread_cond_init(&wal->changed, NULL);
    if (log->backend->recover(log, replay_frame, wal, err) != STATUS_OK) {
        free_all(wal);
        return err->status;
    }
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
    return status == STATUS_OK ? status : (err->status = STATUS_UNAVAILABLE);
}

struct pinned {
    struct wal *wal;
    size_t count;
    struct {
        struct batch *batch;
        struct segment *segment;
    } items[];
};

static void unpin(void *object)
{
    struct pinned *pinned = object;
    struct wal *wal = pinned->wal;

    pthread_mutex_lock(&wal->mutex);
    for (size_t i = 0; i < pinned->count; i++) {
        struct segment *segment = pinned->items[i].segment;

        if (pinned->items[i].batch)
            batch_release(wal, pinned->items[i].batch);
        if (--segment->pins == 0 && !segment->items.first) {
            wal->needs_cleaning = true;
            pthread_cond_signal(&wal->changed);
        }
    }
    pthread_mutex_unlock(&wal->mutex);
}

static void pin_batches(struct wal *wal, const struct list *batches, struct arena *arena, struct wal_pin *pin)
{
    if (!batches->first)
        return;
    struct pinned *pinned = arena_alloc(arena, sizeof *pinned + batches->count * sizeof *pinned->items);
    const struct segment *segment = NULL;
    const char *path = NULL;

    for (struct link *link = batches->first; link; link = link->next, pin->count++, pinned->count++) {
        struct batch *batch = CONTAINER_OF(link, struct batch, in_stream);
        const struct item *item = &batch->item;

        if (!path || item->segment != segment)
            path = wal->log->backend->path(wal->log, arena, (segment = item->segment)->number);
        batch->users++;
        item->segment->pins++;
        pinned->items[pinned->count].batch = batch;
        pinned->items[pinned->count].segment = item->segment;
        pin->batches[pin->count] = (struct wal_batch){batch->position,
                                                      batch->seen,
                                                      batch->row_count,
                                                      bytes_of(batch->directory, batch->directory_size),
                                                      path,
                                                      item->offset + item->size - batch->data_size,
                                                      batch->data_size};
    }
    pinned->wal = wal;
    arena_defer(arena, unpin, pinned);
}

static struct wal_pin pin_stream(struct wal *wal, struct arena *arena, const char *uuid, bool with_set_aside)
{
    struct wal_pin pin = {.table.uuid = arena_strdup(arena, uuid)};

    pthread_mutex_lock(&wal->mutex);
    const struct stream *stream = stream_find(wal, uuid);

    if (stream) {
        pin = (struct wal_pin){.table = stream_copy_name(stream, arena),
                               .confirmed = stream->confirmed,
                               .confirmed_root_id = stream->confirmed_root_id,
                               .replaced_through = stream->replaced_through,
                               .set_aside_rows = stream->set_aside_rows,
                               .triggers = stream->triggers};
        size_t count = stream->batches.count + (with_set_aside ? stream->set_aside.count : 0);

        pin.batches = ARENA_ARRAY(arena, struct wal_batch, count);
        if (with_set_aside)
            pin_batches(wal, &stream->set_aside, arena, &pin);
        pin_batches(wal, &stream->batches, arena, &pin);
    }
    pthread_mutex_unlock(&wal->mutex);
    return pin;
}

struct wal_pin wal_pin(struct wal *wal, struct arena *arena, const char *uuid)
{
    return pin_stream(wal, arena, uuid, false);
}

struct wal_pin wal_pin_for_export(struct wal *wal, struct arena *arena, const char *uuid)
{
    return pin_stream(wal, arena, uuid, true);
}

size_t wal_borrow_space(struct arena *arena, const struct wal_batch *batches, size_t count)
{
    int64_t room_bytes = reserve_borrow(arena);
    size_t fitting = 0;

    while (fitting < count && batches[fitting].data_size <= room_bytes)
        room_bytes -= batches[fitting++].data_size;
    return MAX(fitting, 1);
}

/* A segment with no item may be on its way out already, and a replay does not need it. */
struct wal_file *wal_pin_files(struct wal *wal, struct arena *arena, size_t *count)
{
    pthread_mutex_lock(&wal->mutex);
    struct pinned *pinned = arena_alloc(arena, sizeof *pinned + wal->segments.count * sizeof *pinned->items);
    struct wal_file *files = ARENA_ARRAY(arena, struct wal_file, wal->segments.count + 1);

    for (struct link *link = wal->segments.first; link; link = link->next) {
        struct segment *segment = CONTAINER_OF(link, struct segment, in_log);

        if (!segment->items.first)
            continue;
        segment->pins++;
        files[pinned->count] = (struct wal_file){wal->log->backend->path(wal->log, arena, segment->number),
                                                 link->next ? WHOLE_FILE : segment->size};
        pinned->items[pinned->count++].segment = segment;
    }
    pthread_mutex_unlock(&wal->mutex);
    pinned->wal = wal;
    arena_defer(arena, unpin, pinned);
    *count = pinned->count;
    return files;
}

enum status wal_batch_parse(struct arena *arena, const struct wal_batch *stored, struct batch_column *batch,
                            struct error *err)
{
    TRY(batch_parse(arena, stored->directory, batch, err));
    if (batch->count != (size_t)stored->row_count || batch->tree_size != (size_t)stored->data_size)
        return error_set(err, STATUS_CORRUPT, "a batch's directory does not agree with its entry in the log");
    return STATUS_OK;
}

static enum status load(struct arena *arena, const struct wal_batch *stored, struct batch_column *batch,
                        struct error *err)
{
    uint8_t *data = buffer_reserve(buffer_in(arena), (size_t)stored->data_size);

    TRY(wal_batch_parse(arena, stored, batch, err));
    TRY(log_read(stored->path, stored->data_offset, data, (size_t)stored->data_size, err));
    return batch_load(batch, data, err);
}

enum status wal_batch_load(struct arena *arena, const struct wal_batch *stored, struct batch_column *batch,
                           struct error *err)
{
    TRY_IN(load(arena, stored, batch, err), "%s, byte %lld", stored->path, (long long)stored->data_offset);
    return STATUS_OK;
}

static int64_t oldest_ms(const struct list *batches)
{
    return batches->first ? CONTAINER_OF(batches->first, struct batch, in_stream)->position.time_ms : 0;
}

static struct wal_hold hold_of(const struct stream *stream, struct arena *arena)
{
    if (stream->hold_code)
        return (struct wal_hold){stream->hold_code, arena_strdup(arena, stream->hold_reason),
                                 stream->held_through};
    if (!stream->set_aside.first)
        return (struct wal_hold){0};
    if (stream->set_aside_reason)
        return (struct wal_hold){"unflushable", arena_strdup(arena, stream->set_aside_reason),
                                 last_sequence_in(&stream->set_aside)};
    return (struct wal_hold){"table-replaced",
                             arena_printf(arena, "the table was replaced after %lld row%s had been accepted",
                                          (long long)stream->set_aside_rows,
                                          text_plural(stream->set_aside_rows)),
                             last_sequence_in(&stream->set_aside)};
}

static int64_t rows_under_hold(const struct stream *stream)
{
    int64_t rows = 0;

    for (struct link *link = stream->batches.first; link; link = link->next) {
        const struct batch *batch = CONTAINER_OF(link, struct batch, in_stream);

        if (batch->position.sequence > stream->held_through)
            break;
        rows += batch->row_count;
    }
    return rows;
}

struct stream_report stream_report_of(const struct stream *stream, struct arena *arena)
{
    bool schema_changed = text_equal(stream->hold_code, HOLD_SCHEMA_CHANGED);

    return (struct stream_report){
        .table = stream_copy_name(stream, arena),
        .rows = stream->rows + stream->set_aside_rows,
        .bytes = stream->bytes + stream->set_aside_bytes,
        .set_aside_rows = stream->set_aside_rows,
        .oldest_ms = oldest_ms(stream->batches.first ? &stream->batches : &stream->set_aside),
        .last_sequence = MAX(last_sequence_in(&stream->batches), last_sequence_in(&stream->set_aside)),
        .replaced_through = stream->replaced_through,
        .hold = hold_of(stream, arena),
        .refuses_rows = stream->hold_code && !schema_changed,
        .held_rows = stream->set_aside_rows + (schema_changed ? rows_under_hold(stream) : 0),
        .failure = stream->failure && !schema_changed ? arena_strdup(arena, stream->failure) : NULL,
    };
}

struct stream_report wal_report(struct wal *wal, struct arena *arena, const char *uuid)
{
    pthread_mutex_lock(&wal->mutex);
    const struct stream *stream = uuid ? stream_find(wal, uuid) : NULL;
    struct stream_report report = stream ? stream_report_of(stream, arena) : (struct stream_report){0};
    pthread_mutex_unlock(&wal->mutex);
    return report;
}

static int by_uuid(const void *a, const void *b)
{
    return strcmp(((const struct stream_report *)a)->table.uuid,
                  ((const struct stream_report *)b)->table.uuid);
}

struct stream_report *wal_report_all(struct wal *wal, struct arena *arena, size_t *count)
{
    struct stream_report *reports = NULL;

    *count = 0;
    pthread_mutex_lock(&wal->mutex);
    FOR_EACH_STREAM(stream, wal)
    {
        if (stream->batches.first || stream->set_aside.first || stream->hold_code)
            *ARENA_PUSH(arena, reports, *count) = stream_report_of(stream, arena);
    }
    pthread_mutex_unlock(&wal->mutex);
    if (reports)
        qsort(reports, *count, sizeof *reports, by_uuid);
    return reports;
}

struct wal_totals wal_totals(struct wal *wal)
{
    pthread_mutex_lock(&wal->mutex);
    struct wal_totals totals = {
        .rows = wal->rows, .bytes = wal->bytes, .max_bytes = wal->config.max_backlog_bytes};

    FOR_EACH_STREAM(stream, wal)
    {
        if (stream->batches.first && (!totals.oldest_ms || oldest_ms(&stream->batches) < totals.oldest_ms))
            totals.oldest_ms = oldest_ms(&stream->batches);
        totals.held_rows += stream->set_aside_rows + (stream->hold_code ? stream->rows : 0);
    }
    for (struct link *link = wal->segments.first; link; link = link->next)
        totals.disk_bytes += CONTAINER_OF(link, struct segment, in_log)->size;
    pthread_mutex_unlock(&wal->mutex);
    return totals;
}

bool wal_has_rows(struct wal *wal)
{
    pthread_mutex_lock(&wal->mutex);
    bool has_rows = wal->rows > 0;
    pthread_mutex_unlock(&wal->mutex);
    return has_rows;
}
