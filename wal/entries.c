#include "wal/entries.h"

#include "base/wire.h"

/* The cleaner copies entries from segment to segment as they are, so each must show its own form. Entries of
 * earlier versions have fewer fields. Keys and streams simply end sooner. Rows end with their data, so their
 * newer form has a kind of its own, ROWS_WITH_TABLE_STATE. */
enum {
    HEADER_BYTES = 5,
    ROWS_WITH_TABLE_STATE = 4,
};

static void add_mark(struct buffer *out, const struct mark *mark)
{
    buffer_add_le(out, mark->epoch, sizeof mark->epoch);
    buffer_add_zigzag(out, mark->sequence);
    buffer_add_zigzag(out, mark->time_ms);
}

static void read_mark(struct cursor *in, struct mark *mark)
{
    mark->epoch = wire_fixed(in, sizeof mark->epoch);
    mark->sequence = cursor_zigzag(in);
    mark->time_ms = cursor_zigzag(in);
}

static void add_state(struct buffer *out, const struct table_state *seen)
{
    buffer_add_zigzag(out, seen->snapshot_ms);
    buffer_add_zigzag(out, seen->snapshot_id);
    buffer_add_zigzag(out, seen->root_id);
    buffer_add_zigzag(out, seen->sequence_number);
    buffer_add_zigzag(out, seen->updated_ms);
    buffer_add_zigzag(out, seen->checked_ms);
}

static struct table_state read_state(struct cursor *in, bool whole, int64_t accepted_ms)
{
    struct table_state seen = {.snapshot_ms = cursor_zigzag(in),
                               .snapshot_id = NO_SNAPSHOT,
                               .root_id = NO_SNAPSHOT,
                               .updated_ms = accepted_ms};

    if (whole) {
        seen.snapshot_id = cursor_zigzag(in);
        seen.root_id = cursor_zigzag(in);
        seen.sequence_number = cursor_zigzag(in);
        seen.updated_ms = cursor_zigzag(in);
        seen.checked_ms = cursor_zigzag(in);
    }
    return seen;
}

static void add_rows(struct buffer *out, const struct rows_entry *rows)
{
    const struct wal_part *part = &rows->part;

    add_mark(out, &rows->position);
    wire_add_text(out, part->table.uuid);
    wire_add_text(out, part->table.catalog);
    wire_add_text(out, part->table.name.namespace);
    wire_add_text(out, part->table.name.table);
    add_state(out, &part->seen);
    buffer_add_zigzag(out, part->row_count);
    wire_add_bytes(out, part->directory);
}

static void read_rows(struct cursor *in, bool has_state, struct rows_entry *rows)
{
    struct wal_part *part = &rows->part;

    read_mark(in, &rows->position);
    part->table.uuid = wire_text(in);
    part->table.catalog = wire_text(in);
    part->table.name.namespace = wire_text(in);
    part->table.name.table = wire_text(in);
    part->seen = read_state(in, has_state, rows->position.time_ms);
    part->row_count = cursor_zigzag(in);
    part->directory = wire_bytes(in);
    part->data = cursor_take(in, cursor_left(in));
}

static void add_key(struct buffer *out, const struct key_entry *key)
{
    buffer_add_le(out, key->key.name[0], sizeof(uint64_t));
    buffer_add_le(out, key->key.name[1], sizeof(uint64_t));
    buffer_add_le(out, key->key.body, sizeof(uint64_t));
    buffer_add_zigzag(out, key->sequence);
    buffer_add_zigzag(out, key->row_count);
    buffer_add_zigzag(out, key->time_ms);
    buffer_add_varint(out, key->skipped.titles);
    buffer_add_varint(out, key->skipped.headers);
}

static void read_key(struct cursor *in, struct key_entry *key)
{
    key->key.name[0] = wire_fixed(in, sizeof(uint64_t));
    key->key.name[1] = wire_fixed(in, sizeof(uint64_t));
    key->key.body = wire_fixed(in, sizeof(uint64_t));
    key->sequence = cursor_zigzag(in);
    key->row_count = cursor_zigzag(in);
    key->time_ms = cursor_zigzag(in);
    if (cursor_left(in) == 0)
        return;
    key->skipped.titles = (uint32_t)cursor_varint(in);
    key->skipped.headers = (uint32_t)cursor_varint(in);
}

static void add_stream(struct buffer *out, const struct stream_entry *stream)
{
    wire_add_text(out, stream->uuid);
    buffer_add_zigzag(out, stream->dead_through);
    add_mark(out, &stream->confirmed);
    buffer_add_zigzag(out, stream->time_ms);
    buffer_add_zigzag(out, stream->confirmed_root_id);
    wire_add_bytes(out, stream->set_aside);
    if (stream->set_aside.size > 0 && stream->set_aside_reason)
        wire_add_text(out, stream->set_aside_reason);
}

static void read_stream(struct cursor *in, struct stream_entry *stream)
{
    stream->uuid = wire_text(in);
    stream->dead_through = cursor_zigzag(in);
    read_mark(in, &stream->confirmed);
    stream->time_ms = cursor_zigzag(in);
    if (cursor_left(in) == 0)
        return;
    stream->confirmed_root_id = cursor_zigzag(in);
    stream->set_aside = wire_bytes(in);
    if (stream->set_aside.size % sizeof(struct sequence_range) != 0)
        cursor_fail(in);
    if (cursor_left(in) > 0)
        stream->set_aside_reason = wire_text(in);
}

static void add_replacement(struct buffer *out, const struct replacement_entry *replacement)
{
    wire_add_text(out, replacement->uuid);
    buffer_add_zigzag(out, replacement->through);
}

static void read_replacement(struct cursor *in, struct replacement_entry *replacement)
{
    replacement->uuid = wire_text(in);
    replacement->through = cursor_zigzag(in);
}

void entry_encode(struct buffer *out, struct entry *entry)
{
    size_t start = out->size;

    /* This writes the kind, and zeros where the body's size is filled in below. */
    buffer_add_le(out, entry->kind == ENTRY_ROWS ? ROWS_WITH_TABLE_STATE : entry->kind, HEADER_BYTES);
    if (entry->kind == ENTRY_ROWS)
        add_rows(out, &entry->rows);
    else if (entry->kind == ENTRY_KEY)
        add_key(out, &entry->key);
    else if (entry->kind == ENTRY_STREAM)
        add_stream(out, &entry->stream);
    else
        add_replacement(out, &entry->replacement);
    entry->size = out->size - start + (entry->kind == ENTRY_ROWS ? entry->rows.part.data.size : 0);
    memcpy(out->data + start + 1, &(uint32_t){(uint32_t)(entry->size - HEADER_BYTES)}, sizeof(uint32_t));
}

static bool is_valid(const struct wal_part *part)
{
    return part->row_count >= 0 && part->row_count <= UINT32_MAX && part->directory.data;
}

enum status entry_decode(struct cursor *in, struct entry *entry, struct error *err)
{
    uint8_t kind = cursor_byte(in);

    *entry = (struct entry){.kind = kind == ROWS_WITH_TABLE_STATE ? ENTRY_ROWS : kind};
    struct cursor body = cursor_over(cursor_take(in, wire_fixed(in, sizeof(uint32_t))));

    entry->size = HEADER_BYTES + cursor_left(&body);
    if (entry->kind == ENTRY_ROWS)
        read_rows(&body, kind == ROWS_WITH_TABLE_STATE, &entry->rows);
    else if (entry->kind == ENTRY_KEY)
        read_key(&body, &entry->key);
    else if (entry->kind == ENTRY_STREAM)
        read_stream(&body, &entry->stream);
    else if (entry->kind == ENTRY_REPLACEMENT)
        read_replacement(&body, &entry->replacement);
    else
        cursor_fail(&body);
    bool fills_body = !in->failed && !body.failed && cursor_left(&body) == 0;
    bool has_invalid_rows = entry->kind == ENTRY_ROWS && !is_valid(&entry->rows.part);

    if (!fills_body || has_invalid_rows)
        return error_set(err, STATUS_CORRUPT, "an entry of the log cannot be read");
    return STATUS_OK;
}
