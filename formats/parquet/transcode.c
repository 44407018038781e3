#include "formats/parquet/transcode.h"

#include "base/codec.h"
#include "base/files.h"
#include "formats/parquet/encoders.h"
#include "formats/parquet/hybrid.h"
#include "formats/parquet/page_reader.h"
#include "formats/parquet/schema.h"
#include "formats/parquet/thrift_ids.h"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <unistd.h>

struct transcoder {
    const struct transcoding *task;
    int from, to;
    int64_t size; /* of the copy so far */
    struct page_reader reader;
    struct buffer body, stored, header, footer;

    const struct parquet_column *column;
    struct parquet_chunk chunk; /* that column's, in the copy */
};

static enum status grow(struct transcoder *transcoder, int64_t bytes, struct error *err)
{
    transcoder->size += bytes;
    if (transcoder->size > transcoder->task->max_bytes)
        return error_set(err, STATUS_OVERLOADED, "its copy is too large");
    return STATUS_OK;
}

static enum status append(struct transcoder *transcoder, const struct buffer *bytes, struct error *err)
{
    TRY(grow(transcoder, (int64_t)bytes->size, err));
    if (!files_write_all(transcoder->to, buffer_bytes(bytes)))
        return error_from_errno(err, "cannot write %s", transcoder->task->to);
    return STATUS_OK;
}

static enum status recode_page(void *context, const struct page *page, struct error *err)
{
    struct transcoder *transcoder = context;
    const struct parquet_column *column = transcoder->column;
    const struct entries *entries = &page->entries;
    struct page_header header = {.type = page_is_data(&page->header) ? PAGE_DATA : PAGE_DICTIONARY,
                                 .count = page->header.count,
                                 .encoding = entries->indices ? ENCODING_DICTIONARY : ENCODING_PLAIN};

    TRY(cancel_check(transcoder->task->cancel, err));
    buffer_resize(&transcoder->body, 0);
    buffer_resize(&transcoder->header, 0);
    if (header.type == PAGE_DATA) {
        hybrid_encode_levels(&transcoder->body, column->max_repetition, entries->repetitions, entries->count);
        hybrid_encode_levels(&transcoder->body, column->max_definition, entries->definitions, entries->count);
    }
    if (entries->indices)
        hybrid_encode_indices(&transcoder->body, entries->values.count, entries->indices,
                              entries->value_count);
    else
        parquet_encode(&transcoder->body, ENCODING_PLAIN, column->node->physical, &entries->values,
                       &transcoder->stored);
    buffer_resize(&transcoder->stored, 0);
    page_compress(&transcoder->reader.codecs, PARQUET_LZ4_RAW, 0, buffer_bytes(&transcoder->body),
                  &transcoder->stored);
    header.plain_bytes = (int32_t)transcoder->body.size;
    header.stored_bytes = (int32_t)transcoder->stored.size;
    header.checksum = codec_crc32(0, buffer_bytes(&transcoder->stored));
    page_header_write(&transcoder->header, &header);
    transcoder->chunk.plain_bytes += (int64_t)(transcoder->header.size + transcoder->body.size);
    transcoder->chunk.encodings |= encoding_bit(header.encoding);
    TRY(append(transcoder, &transcoder->header, err));
    return append(transcoder, &transcoder->stored, err);
}

static enum status copy_pages(struct transcoder *transcoder, const struct parquet_chunk *chunk,
                              struct error *err)
{
    TRY(grow(transcoder, chunk->stored_bytes, err));
    for (off_t at = chunk->offset, end = at + chunk->stored_bytes; at < end;) {
        if (sendfile(transcoder->to, transcoder->from, &at, (size_t)(end - at)) <= 0)
            return error_from_errno(err, "cannot copy a column to %s", transcoder->task->to);
    }
    return STATUS_OK;
}

/* An empty page header is invalid, so no reader takes the next column's pages for these. */
static enum status omit_pages(struct transcoder *transcoder, struct error *err)
{
    buffer_resize(&transcoder->header, 0);
    thrift_write_stop(&transcoder->header);
    return append(transcoder, &transcoder->header, err);
}

/* Writes a ColumnChunk. A dictionary has no offset of its own: readers find it as the first page. */
static void describe_chunk(struct buffer *out, const struct parquet_column *column,
                           const struct parquet_chunk *chunk)
{
    struct thrift_struct outer = {out, 0};

    thrift_put_int64(&outer, CHUNK_FILE_OFFSET, 0);
    struct thrift_struct metadata = thrift_put_struct(&outer, CHUNK_METADATA);

    thrift_put_int32(&metadata, METADATA_TYPE, column->node->physical);
    thrift_put_list(&metadata, METADATA_ENCODINGS, WIRE_I32, (size_t)__builtin_popcount(chunk->encodings));
    for (unsigned left = chunk->encodings; left; left &= left - 1)
        buffer_add_zigzag(out, __builtin_ctz(left));
    thrift_put_list(&metadata, METADATA_PATH_IN_SCHEMA, WIRE_BINARY, column->depth);
    for (size_t i = 0; i < column->depth; i++)
        thrift_write_bytes(out, bytes_of_text(column->path[i]));
    thrift_put_int32(&metadata, METADATA_CODEC, chunk->codec);
    thrift_put_int64(&metadata, METADATA_NUM_VALUES, chunk->value_count);
    thrift_put_int64(&metadata, METADATA_TOTAL_UNCOMPRESSED_SIZE, chunk->plain_bytes);
    thrift_put_int64(&metadata, METADATA_TOTAL_COMPRESSED_SIZE, chunk->stored_bytes);
    thrift_put_int64(&metadata, METADATA_DATA_PAGE_OFFSET, chunk->offset);
    thrift_write_stop(out);
    thrift_write_stop(out);
}

static enum status add_chunk(struct transcoder *transcoder, const struct source_group *group,
                             const struct parquet_column *column, struct error *err)
{
    const struct parquet_chunk *stored = &group->chunks[column->node->leaf];
    struct parquet_chunk *chunk = &transcoder->chunk;
    enum column_action action = transcoder->task->actions[column->node->leaf];
    int64_t start = transcoder->size;

    if (action == ACTION_RECODE) {
        transcoder->column = column;
        *chunk = (struct parquet_chunk){.value_count = stored->value_count,
                                        .codec = PARQUET_LZ4_RAW,
                                        .encodings = encoding_bit(ENCODING_RLE)};
        TRY(page_reader_visit(&transcoder->reader, column,
                              &(struct parquet_slice){group, 0, group->row_count}, recode_page, transcoder,
                              err));
    } else {
        *chunk = *stored;
        if (action == ACTION_COPY)
            TRY(copy_pages(transcoder, stored, err));
        else
            TRY(omit_pages(transcoder, err));
    }
    chunk->offset = start;
    chunk->stored_bytes = transcoder->size - start;
    describe_chunk(&transcoder->footer, column, chunk);
    return STATUS_OK;
}

static enum status add_row_group(struct transcoder *transcoder, const struct parquet_layout *layout,
                                 const struct source_group *group, struct error *err)
{
    struct thrift_struct fields = {&transcoder->footer, 0};
    int64_t plain_bytes = 0;

    thrift_put_list(&fields, GROUP_COLUMNS, WIRE_STRUCT, layout->column_count);
    for (size_t i = 0; i < layout->column_count; i++) {
        TRY_IN(add_chunk(transcoder, group, &layout->columns[i], err), "column %s",
               layout->columns[i].path[0]);
        plain_bytes += transcoder->chunk.plain_bytes;
    }
    thrift_put_int64(&fields, GROUP_TOTAL_BYTE_SIZE, plain_bytes);
    thrift_put_int64(&fields, GROUP_NUM_ROWS, group->row_count);
    thrift_write_stop(fields.out);
    return STATUS_OK;
}

static enum status write_copy(struct arena *arena, struct transcoder *transcoder, struct error *err)
{
    const struct transcoding *task = transcoder->task;
    struct thrift_struct footer = {&transcoder->footer, 0};
    struct parquet_layout layout;
    struct parquet_source source;

    TRY(parquet_source_as_stored(arena, &source, task->from, task->footer, &layout, err));
    buffer_add_text(&transcoder->header, PARQUET_MAGIC);
    TRY(append(transcoder, &transcoder->header, err));
    thrift_put_int32(&footer, FILE_VERSION, 1);
    parquet_write_schema(&footer, layout.root);
    thrift_put_int64(&footer, FILE_NUM_ROWS, task->footer->row_count);
    thrift_put_list(&footer, FILE_ROW_GROUPS, WIRE_STRUCT, source.group_count);
    for (size_t i = 0; i < source.group_count; i++)
        TRY(add_row_group(transcoder, &layout, &source.groups[i], err));
    thrift_write_stop(footer.out);
    buffer_add_le(footer.out, footer.out->size, sizeof(uint32_t));
    buffer_add_text(footer.out, PARQUET_MAGIC);
    return append(transcoder, footer.out, err);
}

enum status parquet_transcode(struct arena *arena, const struct transcoding *transcoding, int64_t *size,
                              struct error *err)
{
    struct transcoder transcoder = {.task = transcoding, .reader.max_bytes = MAX_READ_PAGE_BYTES};

    TRY(files_open(transcoding->from, &transcoder.from, &(int64_t){0}, err));
    transcoder.to = open(transcoding->to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    enum status status;

    if (transcoder.to < 0)
        status = error_from_errno(err, "cannot create %s", transcoding->to);
    else
        status = write_copy(arena, &transcoder, err);

    *size = transcoder.size;
    page_reader_free(&transcoder.reader);
    buffer_free(&transcoder.body);
    buffer_free(&transcoder.stored);
    buffer_free(&transcoder.header);
    buffer_free(&transcoder.footer);
    if (transcoder.to >= 0)
        close(transcoder.to);
    close(transcoder.from);
    return status;
}
