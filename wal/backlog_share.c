#include "wal/backlog_share.h"

#include "base/units.h"

enum {
    RESERVE_DIVISOR = 8
};

/* Of the backlog's bytes, or of the index's. */
struct room {
    int64_t limit;
    int64_t used;
};

static struct room backlog_room(const struct wal *wal)
{
    return (struct room){wal->config.max_backlog_bytes, wal->bytes};
}

static struct room index_room(const struct wal *wal)
{
    return (struct room){index_max_bytes(), wal->index_bytes};
}

/* The last eighth is closed to a stream whose flush has failed. A flush that is only slow, or whose stall has
 * not been noticed yet, shows in the size of its backlog. So that eighth is also closed to a stream that
 * already uses more than is left. */
static bool may_use(struct room room, const struct stream *stream, int64_t stream_uses)
{
    int64_t left = room.limit - room.used;

    return left >= room.limit / RESERVE_DIVISOR || (!stream->failure && stream_uses <= left);
}

enum status backlog_share_check(struct wal *wal, struct wal_append *append, struct error *err)
{
    struct room backlog = backlog_room(wal), index = index_room(wal);

    backlog.used += wal->queued_bytes + append->bytes;
    for (size_t i = 0; i < append->part_count; i++) {
        const struct stream *stream = stream_find(wal, append->parts[i].table.uuid);
        bool fits_backlog = may_use(backlog, stream, stream->bytes);

        if (fits_backlog && may_use(index, stream, stream->index_bytes))
            continue;
        append->refusal = REFUSED_BACKLOG;
        return error_set(err, STATUS_OVERLOADED,
                         "the backlog of unflushed rows (%s) is near %s, and table %s has %s of it, so the "
                         "rest is kept for other tables; see GET /api/v1/wal",
                         units_size(wal->bytes).text,
                         fits_backlog ? "the number of batches that memory-limit allows" : "wal.max-backlog",
                         stream->table, units_size(stream->bytes).text);
    }
    return STATUS_OK;
}

void backlog_share_recount(struct wal *wal, struct stream *stream)
{
    bool is_stuck = stream->failure != NULL;
    int change = is_stuck - stream->is_stuck;

    wal->stuck_bytes += change * stream->bytes;
    wal->stuck_index_bytes += change * stream->index_bytes;
    stream->is_stuck = is_stuck;
}

/* A table can be refused once it has half of the room that the stuck rows leave. So early flushes begin at a
 * quarter of that room. */
static bool is_filling(struct room room, int64_t stuck)
{
    return room.used >= room.limit / 2 && room.used - stuck >= (room.limit - stuck) / 4;
}

bool backlog_is_filling(const struct wal *wal)
{
    return is_filling(backlog_room(wal), wal->stuck_bytes) ||
           is_filling(index_room(wal), wal->stuck_index_bytes);
}
