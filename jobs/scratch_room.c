#include "jobs/scratch_room.h"

#include "base/atomic.h"

bool scratch_room_has(const struct scratch_room *room, int64_t bytes)
{
    return bytes <= room->size_bytes - room->reserved_bytes;
}

bool scratch_room_try_reserve(struct scratch_room *room, int64_t bytes)
{
    return atomic_try_add(&room->reserved_bytes, bytes, room->size_bytes);
}

void scratch_room_release(struct scratch_room *room, int64_t bytes)
{
    room->reserved_bytes -= bytes;
}
