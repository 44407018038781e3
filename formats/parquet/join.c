#include "formats/parquet/join.h"

#include "base/files.h"
#include "formats/parquet/thrift.h"
#include "formats/parquet/thrift_ids.h"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <unistd.h>

/* The structs of parquet.thrift that hold offsets, from the outermost. */
enum level {
    ROW_GROUP,
    COLUMN_CHUNK,
    COLUMN_METADATA,
};

/* Sets of field ids, as bits. Offsets are shifted to the row group's new place, and its ordinal would be
 * wrong there. Indexes and bloom filters lie outside the row group, and so cannot be copied with it. */
static const struct {
    unsigned offsets, dropped, refused;
} fields[] = {
    [ROW_GROUP] = {.offsets = 1U << GROUP_FILE_OFFSET, .dropped = 1U << GROUP_ORDINAL},
    [COLUMN_CHUNK] = {.offsets = 1U << CHUNK_FILE_OFFSET,
                      .refused = 1U << CHUNK_OFFSET_INDEX_OFFSET | 1U << CHUNK_COLUMN_INDEX_OFFSET},
    [COLUMN_METADATA] = {.offsets = 1U << METADATA_DATA_PAGE_OFFSET | 1U << METADATA_INDEX_PAGE_OFFSET |
                                    1U << METADATA_DICTIONARY_PAGE_OFFSET,
                         .refused = 1U << METADATA_BLOOM_FILTER_OFFSET},
};

static bool is_among(unsigned ids, int id)
{
    return id >= 0 && id < 32 && ids >> id & 1;
}

static void copy_value(struct buffer *out, struct cursor *in, const struct thrift_field *field)
{
    const uint8_t *value = in->at;

    thrift_skip(in, field);
    buffer_add(out, value, (size_t)(in->at - value));
}

/* An offset of 0 stands for none, and stays. */
static void copy_shifted(struct buffer *out, struct cursor *in, enum level level, int64_t shift)
{
    int last_id = 0;

    for (struct thrift_field field = {0}; thrift_next_field(in, &field);) {
        if (is_among(fields[level].refused, field.id))
            cursor_fail(in);
        if (is_among(fields[level].dropped, field.id)) {
            thrift_skip(in, &field);
            continue;
        }
        thrift_write_field(out, &field, last_id);
        last_id = field.id;
        if (is_among(fields[level].offsets, field.id)) {
            int64_t offset = thrift_integer(in, &field);

            buffer_add_zigzag(out, offset ? offset + shift : 0);
        } else if (level == ROW_GROUP && field.id == GROUP_COLUMNS) {
            size_t count = thrift_list(in, &field, WIRE_STRUCT);

            for (thrift_write_list(out, WIRE_STRUCT, count); count > 0; count--)
                copy_shifted(out, in, COLUMN_CHUNK, shift);
        } else if (level == COLUMN_CHUNK && field.id == CHUNK_METADATA) {
            copy_shifted(out, in, COLUMN_METADATA, shift);
        } else {
            copy_value(out, in, &field);
        }
    }
    thrift_write_stop(out);
}

struct joining {
    int file;
    int64_t size;
    struct buffer row_groups; /* encoded */
    size_t row_group_count;
    int64_t row_count;
};

static enum status add_row_group(struct joining *joining, int from, const struct parquet_row_group *group,
                                 struct error *err)
{
    struct cursor in = cursor_over(group->encoded);
    off_t start = INT64_MAX, end = 0;

    for (size_t i = 0; i < group->chunk_count; i++) {
        start = MIN(start, group->chunks[i].offset);
        end = MAX(end, group->chunks[i].offset + group->chunks[i].stored_bytes);
    }
    copy_shifted(&joining->row_groups, &in, ROW_GROUP, joining->size - start);
    if (in.failed)
        return error_set(err, STATUS_UNSUPPORTED, "a row group has parts that lie outside it");
    joining->row_group_count++;
    joining->row_count += group->row_count;
    joining->size += end - start;
    while (start < end) {
        if (sendfile(joining->file, from, &start, (size_t)(end - start)) <= 0)
            return error_from_errno(err, "cannot copy a row group");
    }
    return STATUS_OK;
}

static enum status add_piece(struct joining *joining, const struct parquet_piece *piece, struct error *err)
{
    enum status status = STATUS_OK;
    int64_t size;
    int from;

    TRY(files_open(piece->path, &from, &size, err));
    for (size_t i = piece->first; status == STATUS_OK && i < piece->end; i++)
        status = add_row_group(joining, from, &piece->footer->row_groups[i], err);
    close(from);
    return status;
}

static void encode_footer(struct buffer *out, const struct joining *joining,
                          const struct parquet_footer *model)
{
    struct cursor in = cursor_over(model->encoded);
    int last_id = 0;

    for (struct thrift_field field = {0}; thrift_next_field(&in, &field); last_id = field.id) {
        thrift_write_field(out, &field, last_id);
        if (field.id != FILE_NUM_ROWS && field.id != FILE_ROW_GROUPS) {
            copy_value(out, &in, &field);
            continue;
        }
        thrift_skip(&in, &field);
        if (field.id == FILE_NUM_ROWS) {
            buffer_add_zigzag(out, joining->row_count);
        } else {
            thrift_write_list(out, WIRE_STRUCT, joining->row_group_count);
            buffer_add(out, joining->row_groups.data, joining->row_groups.size);
        }
    }
    thrift_write_stop(out);
    buffer_add_le(out, out->size, sizeof(uint32_t));
    buffer_add_text(out, PARQUET_MAGIC);
}

static enum status join(struct joining *joining, const char *path, const struct parquet_piece *pieces,
                        size_t count, struct error *err)
{
    struct buffer tail = {0};

    if (write(joining->file, PARQUET_MAGIC, strlen(PARQUET_MAGIC)) != joining->size)
        return error_from_errno(err, "cannot write %s", path);
    for (size_t i = 0; i < count; i++) {
        if (!bytes_equal(pieces[i].footer->encoded_schema, pieces->footer->encoded_schema))
            return error_set(err, STATUS_UNSUPPORTED, "the files to be joined differ in their schemas");
        TRY(add_piece(joining, &pieces[i], err));
    }
    encode_footer(&tail, joining, pieces->footer);
    enum status status = files_replace_tail(path, joining->size, buffer_bytes(&tail), err);

    buffer_free(&tail);
    return status;
}

enum status parquet_join(const char *path, const struct parquet_piece *pieces, size_t count,
                         struct error *err)
{
    struct joining joining = {.file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600),
                              .size = strlen(PARQUET_MAGIC)};

    if (joining.file < 0)
        return error_from_errno(err, "cannot create %s", path);
    enum status status = join(&joining, path, pieces, count, err);

    close(joining.file);
    buffer_free(&joining.row_groups);
    return status;
}
