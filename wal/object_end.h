/* A note of the highest number that a log in object storage has reached. No object can show that a later one
 * has been lost, so this note does.
 *
 * It has two copies. The local file DIR/wal-last-object is written at once, and not synced. The object
 * `last-object` is written by a thread of its own, twice a second at most after a burst of ten. No append
 * waits for either to be durable. A copy may be behind the log, or missing, but it is never ahead.
 *
 * Lock: the mutex guards only the number that has been reached and the flag that ends the thread. It is not
 * held during a write. */
#pragma once

#include "wal/log.h"

struct end_writer;

/* It borrows from the site. */
struct end_writer *end_writer_new(const struct object_site *site) NEVER_NULL;

/* The object with that number is durable. For the thread that appends. */
void end_writer_advance(struct end_writer *writer, uint64_t number);

/* Writes what is still to be written. */
void end_writer_free(struct end_writer *writer);

/* The higher of the two copies, or 0. */
enum status end_read(const struct object_site *site, struct arena *arena, uint64_t *number,
                     struct error *err) MUST_CHECK;
