#include "cli/client/row_file.h"

#include "base/codec.h"
#include "base/text.h"
#include "cli/client/local_files.h"

#include <errno.h>
#include <iconv.h>

#define MAX_UNPACKED_BYTES GIB
#define STEP_BYTES MIB

static bool starts_with(struct bytes content, const char *magic)
{
    return content.size >= strlen(magic) && memcmp(content.data, magic, strlen(magic)) == 0;
}

static enum status unpack(struct arena *arena, struct bytes *content, struct error *err)
{
    bool gzip = starts_with(*content, "\x1f\x8b");
    struct buffer *plain = buffer_in(arena);

    if (!gzip && !starts_with(*content, "\x28\xb5\x2f\xfd"))
        return STATUS_OK;
    enum status status =
        content->size > MAX_UNPACKED_BYTES
            ? STATUS_UNSUPPORTED
            : codec_decompress(gzip ? CODEC_GZIP : CODEC_ZSTD, *content, MAX_UNPACKED_BYTES, plain, err);

    *content = bytes_of(buffer_text(plain), plain->size);
    if (status == STATUS_UNSUPPORTED)
        return error_set(err, status,
                         "it unpacks to more than 1 GiB; pipe it in with %s, and give - as the FILE",
                         gzip ? "zcat" : "zstdcat");
    return status;
}

static enum status decode(struct arena *arena, const char *encoding, struct bytes *content, struct error *err)
{
    iconv_t converter = iconv_open("UTF-8", encoding);
    struct buffer *text = buffer_in(arena);
    char *in = (char *)content->data;
    size_t left = content->size;
    bool sound = true;

    if ((intptr_t)converter == -1)
        return error_set(err, STATUS_INVALID, "the encoding %.100s is unknown; iconv --list has the names",
                         encoding);
    while (sound && left > 0) {
        char *out = (char *)buffer_reserve(text, STEP_BYTES);
        size_t room = STEP_BYTES;

        sound = iconv(converter, &in, &left, &out, &room) != (size_t)-1 || errno == E2BIG;
        buffer_resize(text, text->size + STEP_BYTES - room);
    }
    iconv_close(converter);
    if (!sound)
        return error_set(err, STATUS_INVALID, "it is not %s at byte %zu", encoding, content->size - left);
    *content = bytes_of(buffer_text(text), text->size);
    return STATUS_OK;
}

static enum status make_text(struct arena *arena, const char *encoding, struct bytes *content,
                             struct error *err)
{
    TRY(unpack(arena, content, err));
    if (starts_with(*content, "PAR1\x15") || starts_with(*content, "PK\x03\x04"))
        return error_set(err, STATUS_INVALID, "it is %s, and only CSV and JSON can be appended",
                         content->data[1] == 'A' ? "Parquet" : "a ZIP archive or a workbook");
    if (!encoding && (starts_with(*content, "\xff\xfe") || starts_with(*content, "\xfe\xff")))
        encoding = "UTF-16";
    return encoding ? decode(arena, encoding, content, err) : STATUS_OK;
}

static const char *format_by_name(struct arena *arena, const char *path)
{
    bool packed = text_ends_with(path, ".gz") || text_ends_with(path, ".zst");
    const char *ending =
        strrchr(packed ? arena_strndup(arena, path, (size_t)(strrchr(path, '.') - path)) : path, '.');

    if (!ending || strchr(ending, '/'))
        return NULL;
    return strcasecmp(ending, ".tsv") == 0 ? "csv" : ending;
}

enum status row_file_read(struct arena *arena, const char *path, const char *format, const char *encoding,
                          struct records *records, struct error *err)
{
    struct bytes content;

    TRY(input_read(arena, path, &content, err));
    TRY_IN(make_text(arena, encoding, &content, err), "%s", text_equal(path, "-") ? "standard input" : path);
    *records = records_of(content, rows_format_of(format ? format : format_by_name(arena, path), content));
    return STATUS_OK;
}
