/* Checking a file's pages. DuckDB ignores their checksums, and a rewrite would give damaged values fresh
 * ones. */
#include "formats/parquet/footer.h"

#include "base/codec.h"
#include "base/files.h"
#include "formats/parquet/page_header.h"

#include <inttypes.h>
#include <unistd.h>

enum {
    STEP_BYTES = 256 * KIB
};

static enum status verify_checksum(struct page_walk *walk, int64_t offset, const struct page_header *page,
                                   struct error *err)
{
    uint32_t checksum = 0;

    for (int64_t done = 0; done < page->stored_bytes; done += STEP_BYTES) {
        struct bytes bytes;

        TRY(page_walk_view(walk, offset + done, MIN(page->stored_bytes - done, STEP_BYTES), &bytes, err));
        checksum = codec_crc32(checksum, bytes);
    }
    if (checksum != page->checksum)
        return error_set(err, STATUS_CORRUPT, "the page at byte %" PRId64 " fails its checksum", offset);
    return STATUS_OK;
}

static enum status check_chunk(struct page_walk *walk, const struct parquet_chunk *chunk, struct error *err)
{
    struct page_header page = {0};
    int64_t values = 0;

    walk->end = chunk->offset + chunk->stored_bytes;
    for (int64_t offset = chunk->offset; offset < walk->end && values < chunk->value_count;
         offset += page.stored_bytes) {
        TRY(page_walk_header(walk, &offset, &page, err));
        if (page.has_checksum)
            TRY(verify_checksum(walk, offset, &page, err));
        values += page_is_data(&page) ? page.count : 0;
    }
    if (values != chunk->value_count)
        return error_set(err, STATUS_CORRUPT,
                         "the pages from byte %" PRId64 " hold %" PRId64
                         " values where the footer says %" PRId64,
                         chunk->offset, values, chunk->value_count);
    return STATUS_OK;
}

enum status parquet_check_pages(const char *path, const struct parquet_footer *footer, struct error *err)
{
    struct buffer window = {0};
    struct page_walk walk = {.window = &window};
    int64_t file_bytes;

    TRY(files_open(path, &walk.file, &file_bytes, err));
    enum status status = STATUS_OK;

    if (file_bytes != footer->file_bytes)
        status = error_set(err, STATUS_CORRUPT, "it changed while it was read");
    for (size_t i = 0; i < footer->row_group_count; i++) {
        const struct parquet_row_group *group = &footer->row_groups[i];

        for (size_t j = 0; status == STATUS_OK && group->row_count > 0 && j < group->chunk_count; j++)
            status = check_chunk(&walk, &group->chunks[j], err);
    }
    buffer_free(&window);
    close(walk.file);
    return status;
}
