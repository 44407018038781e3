/* The jobs' part of scratch-limit. A compaction that is blocked gives up its worker but keeps its files, so
 * more than `workers` of them can have files at once. Each therefore reserves an estimate of what its batch
 * needs. Any thread may call. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct scratch_room {
    int64_t size_bytes;
    _Atomic int64_t reserved_bytes;
};

bool scratch_room_has(const struct scratch_room *room, int64_t bytes);
bool scratch_room_try_reserve(struct scratch_room *room, int64_t bytes);
void scratch_room_release(struct scratch_room *room, int64_t bytes);
