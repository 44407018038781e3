/* Counting an arena against memory-limit. Allocating cannot fail, so whoever is about to allocate much asks
 * first. What a metered arena takes without asking is charged, and the next to ask answers for it.
 * reservation.h tells who waits and who is refused. An arena's first few kilobytes cost nothing. */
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
