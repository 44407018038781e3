/* Avro's object container files (Avro 1.11, "Object Container Files"), held whole in memory.
 *
 * Sinter does not use libavro, whose version 1.11 has no zstd, and gives no access to a file's metadata or to
 * the attributes of its schema. Iceberg needs all three. */
#pragma once

#include "base/codec.h"
#include "base/cursor.h"

enum {
    AVRO_SYNC_BYTES = 16
};

struct avro_reader {
    struct arena *arena;
    struct cursor record; /* positioned at a record by avro_reader_next() */

    struct cursor header; /* at the metadata map */
    struct cursor rest;
    struct bytes sync;
    enum codec codec;
    struct buffer *block;
    int64_t left_in_block;
    size_t record_offset; /* where in the block the latest record starts */
};

/* The reader borrows `file` and lasts as long as the arena. */
enum status avro_reader_open(struct arena *arena, struct bytes file, struct avro_reader *reader,
                             struct error *err) MUST_CHECK;

/* A value of the file's metadata; absent if there is none. */
struct bytes avro_reader_metadata(const struct avro_reader *reader, const char *key);

/* Moves to the next record, which the caller then consumes from `record`. This call reports a failure to
 * decode the record before, and ends the life of bytes borrowed from it. */
enum status avro_reader_next(struct avro_reader *reader, bool *more, struct error *err) MUST_CHECK;

/* Whether the latest record is the one that took its block to a size at which writers start another. A file
 * that was cut between two blocks ends so, and a whole one seldom does. */
bool avro_reader_filled_block(const struct avro_reader *reader);

struct avro_writer {
    struct buffer *record; /* where the caller encodes the next record */

    struct buffer *file;
    struct buffer *scratch;
    uint8_t sync[AVRO_SYNC_BYTES];
    enum codec codec;
    int64_t in_block;
};

/* `metadata` holds keys and values in turn and ends with NULL. */
void avro_writer_open(struct arena *arena, const char *schema, enum codec codec, const char *const *metadata,
                      struct avro_writer *writer);
void avro_writer_end_record(struct avro_writer *writer);

/* The whole file, which lasts as long as the arena. */
struct bytes avro_writer_finish(struct avro_writer *writer);

void avro_write_bytes(struct buffer *out, struct bytes bytes);

/* Starts a value of the union ["null", T], and returns `present`. */
bool avro_write_optional(struct buffer *out, bool present);
void avro_write_optional_long(struct buffer *out, bool present, int64_t value);
void avro_write_optional_bytes(struct buffer *out, struct bytes bytes);
