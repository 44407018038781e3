/* Writing one frame to the backend, for group commit and for the cleaner. */
#include "wal/index.h"

#include "base/log.h"

/* On a full disk, a segment's keys must fit in the log's reserve to be copied out of it. */
#define MAX_SEGMENT_KEYS 16384

void wal_stop(struct wal *wal, struct error *cause)
{
    error_wrap(cause, "the log has stopped, and takes no rows until Sinter is restarted");
    if (wal->stopped)
        return;
    wal->stopped = memory_strdup(cause->message);
    pthread_mutex_unlock(&wal->mutex);
    log_error("%s", cause->message);
    pthread_mutex_lock(&wal->mutex);
}

static bool is_full(const struct wal *wal, const struct segment *segment)
{
    size_t keys_and_notes = segment->items.count - segment->batch_count;

    return segment->size >= wal->space.segment_bytes || keys_and_notes >= MAX_SEGMENT_KEYS;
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
