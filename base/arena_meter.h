/* Counting an arena against memory-limit.
 *
 * Allocating cannot fail, so code that is about to allocate much reserves the room first: reading a file or a
 * reply, decompressing, parsing and copying all do. Whatever else a metered arena allocates is charged
 * without asking. If that overdraws the budget, the next reservation waits or fails; reservation.h says
 * which. An arena's first 16 KiB are not counted. */
#pragma once

#include "base/arena.h"
#include "base/reservation.h"

/* Counts all that is allocated from now until the arena is released. The rest do nothing to other arenas. */
void arena_meter(struct arena *arena);

/* Makes room for the next `bytes` that are allocated in the arena. */
enum status arena_reserve(struct arena *arena, size_t bytes, struct error *err) MUST_CHECK;

/* Gives back the room that has not been used. */
void arena_trim_reserve(struct arena *arena);

/* Counts memory that lasts as long as the arena but is not in it, as a buffer's. It uses reserved room first.
 */
void arena_charge(struct arena *arena, size_t bytes);

/* What has been counted. */
size_t arena_metered_bytes(const struct arena *arena);

/* Has `child` released with `owner`, and metered if that is. */
void arena_adopt(struct arena *owner, struct arena *child);

/* The size of any arena's blocks, and of those of the arenas that it has adopted. It visits each. */
size_t arena_footprint(const struct arena *arena);
