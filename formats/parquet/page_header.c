#include "formats/parquet/page_header.h"

#include "base/files.h"
#include "formats/parquet/thrift.h"

enum {
    WINDOW_BYTES = 128 * KIB,
    USUAL_HEADER_BYTES = 256,
    MAX_HEADER_BYTES = 64 * MIB, /* its statistics may hold whole values */
};

/* The field that has the rest of the header, for each type of page. */
static int details_id(int type)
{
    return type == PAGE_DATA ? 5 : type == PAGE_DICTIONARY ? 7 : type == PAGE_DATA_V2 ? 8 : 6;
}

static void read_details(struct cursor *in, int id, struct page_header *header)
{
    int32_t numbers[7] = {0}; /* by field id */

    for (struct thrift_field field = {0}; thrift_next_field(in, &field);) {
        if (field.id >= 1 && field.id <= (id == 5 ? 4 : id == 7 ? 2 : id == 8 ? 6 : 0))
            numbers[field.id] = thrift_int32(in, &field);
        else if (id == 8 && field.id == 7)
            header->is_compressed = thrift_bool(in, &field);
        else
            thrift_skip(in, &field);
    }
    header->count = numbers[1];
    if (header->type == PAGE_DATA_V2) {
        header->null_count = numbers[2];
        header->row_count = numbers[3];
        header->encoding = numbers[4];
        header->definition_bytes = numbers[5];
        header->repetition_bytes = numbers[6];
    } else {
        header->encoding = numbers[2];
        header->definition_encoding = numbers[3];
        header->repetition_encoding = numbers[4];
    }
}

static bool decode(struct cursor *in, struct page_header *header)
{
    int details = 0;

    *header = (struct page_header){.type = -1, .plain_bytes = -1, .stored_bytes = -1, .is_compressed = true};
    for (struct thrift_field field = {0}; thrift_next_field(in, &field);) {
        if (field.id == 1) {
            header->type = thrift_int32(in, &field);
        } else if (field.id == 2 || field.id == 3) {
            *(field.id == 2 ? &header->plain_bytes : &header->stored_bytes) = thrift_int32(in, &field);
        } else if (field.id == 4) {
            header->has_checksum = true;
            header->checksum = (uint32_t)thrift_int32(in, &field);
        } else if (field.id == details_id(header->type) && thrift_enter_struct(in, &field)) {
            read_details(in, details = field.id, header);
        } else {
            thrift_skip(in, &field);
        }
    }
    return !in->failed && details == details_id(header->type) &&
           (header->type | header->plain_bytes | header->stored_bytes | header->count | header->null_count |
            header->row_count | header->definition_bytes | header->repetition_bytes) >= 0;
}

void page_header_write(struct buffer *out, const struct page_header *header)
{
    struct thrift_struct page = {out, 0};

    thrift_put_int32(&page, 1, header->type);
    thrift_put_int32(&page, 2, header->plain_bytes);
    thrift_put_int32(&page, 3, header->stored_bytes);
    thrift_put_int32(&page, 4, (int32_t)header->checksum);
    struct thrift_struct details = thrift_put_struct(&page, details_id(header->type));

    thrift_put_int32(&details, 1, header->count);
    if (header->type == PAGE_DATA_V2) {
        thrift_put_int32(&details, 2, header->null_count);
        thrift_put_int32(&details, 3, header->row_count);
        thrift_put_int32(&details, 4, header->encoding);
        thrift_put_int32(&details, 5, header->definition_bytes);
        thrift_put_int32(&details, 6, header->repetition_bytes);
        thrift_put_bool(&details, 7, header->is_compressed);
    } else {
        thrift_put_int32(&details, 2, header->encoding);
    }
    if (header->type == PAGE_DATA) {
        thrift_put_int32(&details, 3, ENCODING_RLE);
        thrift_put_int32(&details, 4, ENCODING_RLE);
    }
    thrift_write_stop(out);
    thrift_write_stop(out);
}

enum status page_walk_view(struct page_walk *walk, int64_t offset, int64_t size, struct bytes *bytes,
                           struct error *err)
{
    if (!walk->held.data || offset < walk->held_offset ||
        offset + size > walk->held_offset + (int64_t)walk->held.size) {
        size_t wanted = (size_t)MIN(MAX(size + USUAL_HEADER_BYTES, WINDOW_BYTES), walk->end - offset);

        buffer_resize(walk->window, 0);
        uint8_t *data = buffer_reserve(walk->window, wanted);

        walk->held = bytes_of(NULL, 0);
        TRY(files_read_at(walk->file, offset, data, wanted, err));
        walk->held = bytes_of(data, wanted);
        walk->held_offset = offset;
    }
    *bytes = bytes_of(walk->held.data + (offset - walk->held_offset), (size_t)size);
    return STATUS_OK;
}

enum status page_walk_header(struct page_walk *walk, int64_t *offset, struct page_header *header,
                             struct error *err)
{
    int64_t left = walk->end - *offset;

    for (int64_t size = USUAL_HEADER_BYTES;; size *= 16) {
        struct bytes bytes;

        TRY(page_walk_view(walk, *offset, MIN(size, left), &bytes, err));
        struct cursor in = cursor_over(bytes);

        if (decode(&in, header) && (in.at - bytes.data) + header->stored_bytes <= left) {
            *offset += in.at - bytes.data;
            return STATUS_OK;
        }
        if (size >= MIN(left, MAX_HEADER_BYTES))
            return error_set(err, STATUS_CORRUPT, "the page header at byte %lld is damaged",
                             (long long)*offset);
    }
}
