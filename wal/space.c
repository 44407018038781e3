#include "wal/space.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/reserve.h"
#include "wal/index.h"

#define MAX_SEGMENT_BYTES (64 * MIB)
#define MIN_SEGMENT_BYTES (64 * KIB)
#define MEASURE_MS SECOND_MS
#define WARN_MS (10 * MINUTE_MS)

enum {

    MIN_SEGMENTS_ON_DISK = 8,
    MEASUREMENTS_TO_FILL = 32, /* at least so many, while the log takes the free space */
};

void space_init(struct wal_space *space)
{
    *space = (struct wal_space){.segment_bytes = MAX_SEGMENT_BYTES};
}

static struct unflushed unflushed_of(const struct wal *wal)
{
    return (struct unflushed){wal->bytes, (int64_t)wal->streams_with_rows};
}

enum status space_admit(struct wal *wal, int64_t bytes, size_t tables, struct error *err)
{
    const struct log_backend *backend = wal->log->backend;
    struct unflushed rows = unflushed_of(wal);

    rows.bytes += bytes;
    rows.tables = (int64_t)MIN(wal->streams_with_rows + tables, map_size(&wal->streams));
    pthread_mutex_unlock(&wal->mutex);
    enum status status = backend->keep_reserve ? backend->keep_reserve(wal->log, err) : STATUS_OK;

    if (status == STATUS_OK)
        status = reserve_admit(rows, err);
    pthread_mutex_lock(&wal->mutex);
    return status;
}

static void make_all_streams_due(struct wal *wal)
{
    if (wal->space.urgent_through == wal->last_sequence)
        return;
    wal->space.urgent_through = wal->last_sequence;
    wal->needs_cleaning = true;
    FOR_EACH_STREAM(stream, wal)
    {
        stream_reschedule(wal, stream);
    }
}

static void become_low(struct wal *wal)
{
    struct wal_space *space = &wal->space;
    int64_t now_ms = clock_now_ms();

    if (now_ms >= space->warned_ms + WARN_MS) {
        space->warned_ms = now_ms;
        pthread_mutex_unlock(&wal->mutex);
        log_warning("disk space is running low, so rows are flushed early");
        pthread_mutex_lock(&wal->mutex);
    }
    space->is_low = true;
    make_all_streams_due(wal);
}

/* Only the first refusal since a measurement visits every stream. While space is low, later rows wait a
 * second at most anyway. */
void space_note_refusal(struct wal *wal)
{
    if (!wal->space.has_refused)
        become_low(wal);
    wal->space.has_refused = true;
}

void space_note_write(struct wal *wal, int64_t bytes)
{
    wal->space.bytes_to_measurement -= bytes;
}

void space_note_trim(struct wal *wal)
{
    wal->space.bytes_to_measurement = -1;
}

static int64_t log_bytes(const struct wal *wal)
{
    int64_t bytes = 0;

    for (struct link *link = wal->segments.first; link; link = link->next)
        bytes += CONTAINER_OF(link, struct segment, in_log)->size;
    return bytes;
}

static void measure(struct wal *wal)
{
    struct wal_space *space = &wal->space;
    struct arena arena = {0};
    const char *folder = files_parent(&arena, wal->log->backend->path(wal->log, &arena, 0));
    int64_t used_bytes = log_bytes(wal);

    pthread_mutex_unlock(&wal->mutex);
    bool reserve_is_low = reserve_is_running_low();
    int64_t free_bytes = files_space(folder).free_bytes;
    pthread_mutex_lock(&wal->mutex);

    bool is_low = space->has_refused || reserve_is_low || free_bytes < 2 * used_bytes;

    arena_release(&arena);
    space->segment_bytes =
        CLAMP((free_bytes + used_bytes) / MIN_SEGMENTS_ON_DISK, MIN_SEGMENT_BYTES, MAX_SEGMENT_BYTES);
    /* An empty log may have no folder to measure yet. */
    space->bytes_to_measurement = used_bytes > 0 ? MIN(free_bytes / MEASUREMENTS_TO_FILL, MIB) : 0;
    space->measured_ms = clock_now_ms();
    space->has_refused = false;
    if (is_low && !space->is_low)
        become_low(wal);
    space->is_low = is_low;
}

int64_t space_watch(struct wal *wal)
{
    struct wal_space *space = &wal->space;
    struct unflushed rows = unflushed_of(wal);

    /* Until flushes can run, nothing more is reserved, since the start itself needs the room. */
    if (!wal->on_due)
        return NEVER;
    pthread_mutex_unlock(&wal->mutex);
    int64_t next_ms = reserve_keep(rows);
    pthread_mutex_lock(&wal->mutex);

    if (space->bytes_to_measurement < 0 || clock_now_ms() >= space->measured_ms + MEASURE_MS) {
        measure(wal);
        wal->needs_cleaning |= space->is_low;
    }
    /* Another program may fill the disk while rows wait. */
    bool has_work = wal->rows > 0 || (space->is_low && wal->segments.first);

    return has_work ? MIN(next_ms, space->measured_ms + MEASURE_MS) : next_ms;
}

bool space_make_room(struct wal *wal, struct arena *arena, int64_t bytes)
{
    const struct log_backend *backend = wal->log->backend;

    pthread_mutex_unlock(&wal->mutex);
    bool has_room =
        (backend->spend_reserve && backend->spend_reserve(wal->log, bytes)) || reserve_borrow(arena) >= bytes;
    pthread_mutex_lock(&wal->mutex);
    return has_room;
}
