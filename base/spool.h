/* A run of bytes that only grows, and may outgrow memory: all but its end then lies in a nameless scratch
 * file. Threads may read at once, but not while one adds. */
#pragma once

#include "base/buffer.h"

struct spool;

/* It lasts as long as the arena. The folder is borrowed, and is made when it is first needed. */
struct spool *spool_in(struct arena *arena, const char *folder, size_t memory_bytes) NEVER_NULL;

int64_t spool_size(const struct spool *spool);
enum status spool_add(struct spool *spool, struct bytes bytes, struct error *err) MUST_CHECK;

/* Appends that range to `out`. */
enum status spool_read(const struct spool *spool, int64_t offset, size_t size, struct buffer *out,
                       struct error *err) MUST_CHECK;
