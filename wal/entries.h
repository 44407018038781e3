/* The entries that a frame holds, one after another. This is a stored format, under the segment's version.
 *
 * An entry is a kind (1 byte), the size of its body (4) and the body. An entry can be in the log twice, since
 * live ones are copied out of a segment before it is removed. */
#pragma once

#include "base/cursor.h"
#include "wal/wal.h"

enum entry_kind {
    ENTRY_ROWS = 1,
    ENTRY_KEY = 2,
    ENTRY_STREAM = 3,
    ENTRY_REPLACEMENT = 5, /* 4 is stored for ENTRY_ROWS; see entries.c */
};

struct rows_entry {
    struct mark position;
    struct wal_part part; /* without its triggers */
};

struct key_entry {
    struct wal_key key;
    int64_t sequence;
    int64_t row_count;
    int64_t time_ms;
    struct skipped_lines skipped;
};

struct sequence_range {
    int64_t first;
    int64_t last;
};

/* A stream's state. Only the last such entry for a UUID counts. */
struct stream_entry {
    const char *uuid;
    int64_t dead_through; /* batches up to this sequence number are flushed, discarded or set aside */
    struct mark confirmed;
    int64_t time_ms;
    int64_t confirmed_root_id;
    struct bytes set_aside;       /* struct sequence_range, in order and not aligned */
    const char *set_aside_reason; /* of the last range; NULL where the table was replaced */
};

/* The table was replaced after the batches up to this sequence number had been accepted. */
struct replacement_entry {
    const char *uuid;
    int64_t through;
};

struct entry {
    enum entry_kind kind;
    size_t size; /* with its header */
    struct rows_entry rows;
    struct key_entry key;
    struct stream_entry stream;
    struct replacement_entry replacement;
};

/* Appends an entry, and sets its size. Of ENTRY_ROWS the batch's data is left out: it is the entry's last
 * bytes. */
void entry_encode(struct buffer *out, struct entry *entry);

/* The entry borrows from the cursor's bytes. */
enum status entry_decode(struct cursor *in, struct entry *entry, struct error *err) MUST_CHECK;
