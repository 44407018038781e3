#include "wal/rows/formats.h"

#include "base/text.h"

#include <ctype.h>

enum rows_format rows_format_of(const char *content_type, struct bytes body)
{
    if (content_type && (strcasestr(content_type, "csv") || strcasestr(content_type, "tab-separated")))
        return ROWS_CSV;
    if (content_type && strcasestr(content_type, "json"))
        return ROWS_JSON;
    body = text_without_bom(body);
    for (size_t i = 0; i < body.size; i++) {
        if (!isspace(body.data[i]))
            return body.data[i] == '{' || body.data[i] == '[' ? ROWS_JSON : ROWS_CSV;
    }
    return ROWS_JSON;
}

enum status rows_read(struct arena *arena, enum rows_format format, struct bytes body,
                      const struct rows_sink *sink, struct error *err)
{
    if (body.size >= 2 && (memcmp(body.data, "\xff\xfe", 2) == 0 || memcmp(body.data, "\xfe\xff", 2) == 0))
        return error_set(err, STATUS_INVALID, "the body is UTF-16; send it as UTF-8");
    if (body.size >= 4 &&
        (memcmp(body.data, "\x1f\x8b", 2) == 0 || memcmp(body.data, "\x28\xb5\x2f\xfd", 4) == 0))
        return error_set(err, STATUS_INVALID, "the body is compressed; say so with Content-Encoding: %s",
                         body.data[0] == 0x1f ? "gzip" : "zstd");
    if (body.size == 0)
        return STATUS_OK;
    return (format == ROWS_CSV ? csv_rows_read : json_rows_read)(arena, text_without_bom(body), sink, err);
}
