#include "jobs/scratch_room.h"

bool scratch_room_has(const struct scratch_room *room, int64_t bytes)
{
    return bytes <= room->size_bytes - room->reserved_bytes;
}

bool scratch_room_try_reserve(struct scratch_room *room, int64_t bytes)
{
    int64_t reserved = room->reserved_bytes;

    while (bytes <= room->size_bytes - reserved) {
        if (atomic_compare_exchange_weak(&room->reserved_bytes, &reserved, reserved + bytes))
            return true;
    }
    return false;
}

void scratch_room_release(struct scratch_room *room, int64_t bytes)
{
    room->reserved_bytes -= bytes;
}
