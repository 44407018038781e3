#include "wal/stalls.h"

#include "wal/backlog_share.h"
#include "wal/index.h"

void wal_set_stall(struct wal *wal, const char *uuid, const char *stall)
{
    pthread_mutex_lock(&wal->mutex);
    struct stream *stream = stream_find(wal, uuid);

    /* Only a flush that succeeds ends a run of failures. */
    if (stream && (stall || stream->failures == 0)) {
        memory_replace_text(&stream->failure, stall);
        backlog_share_recount(wal, stream);
    }
    pthread_mutex_unlock(&wal->mutex);
}

bool wal_is_filling(struct wal *wal)
{
    pthread_mutex_lock(&wal->mutex);
    bool is_filling = backlog_is_filling(wal);
    pthread_mutex_unlock(&wal->mutex);
    return is_filling;
}

struct stuck_totals wal_count_stuck(struct wal *wal)
{
    struct stuck_totals totals = {0};

    pthread_mutex_lock(&wal->mutex);
    FOR_EACH_STREAM(stream, wal)
    {
        if (stream->failure && stream->rows > 0 && !stream->hold_code) {
            totals.tables++;
            totals.rows += stream->rows;
        }
    }
    pthread_mutex_unlock(&wal->mutex);
    return totals;
}
