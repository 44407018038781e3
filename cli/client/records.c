#include "cli/client/records.h"

#include "base/json_scanner.h"

#include <ctype.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* As far as the server looks from a title for its header. */
enum {
    MAX_RECORDS_AHEAD = 100
};

static const char delimiters[] = ",;\t|";

static size_t mark_size(struct bytes text, size_t at)
{
    return text.size - at >= 3 && memcmp(text.data + at, BYTE_ORDER_MARK, 3) == 0 ? 3 : 0;
}

struct records records_of(struct bytes text, enum rows_format format)
{
    size_t mark = mark_size(text, 0);
    struct records records = {.text = bytes_of(text.data + mark, text.size - mark), .format = format};
    struct json_scanner in = {.at = records.text.data, .end = records.text.data + records.text.size};

    records.in_array = format == ROWS_JSON && scanner_take(&in, '[');
    records.start = records.in_array ? (size_t)(in.at - records.text.data) : 0;
    return records;
}

static bool is_delimiter(char delimiter, uint8_t byte)
{
    return delimiter ? byte == (uint8_t)delimiter : byte && strchr(delimiters, byte);
}

/* As in the server's reader, a quote opens a cell only at its start. Counts the record's cells. */
static size_t end_of_csv_record(struct bytes text, size_t at, char delimiter, size_t *cells)
{
    bool may_quote = true, quoted = false;

    at += mark_size(text, at);
    for (*cells = 1; at < text.size; at++) {
        uint8_t byte = text.data[at];

        if (quoted) {
            quoted = byte != '"';
        } else if (byte == '\n' || byte == '\r') {
            return at + 1 + (byte == '\r' && at + 1 < text.size && text.data[at + 1] == '\n');
        } else if (is_delimiter(delimiter, byte)) {
            may_quote = true;
            ++*cells;
        } else if (byte != ' ') {
            /* After a closing quote another may follow at once, which is a quote inside the cell. */
            may_quote = quoted = may_quote && byte == '"';
        }
    }
    return at;
}

/* The next letter or digit of a record in lower case, or -1. Bytes beyond ASCII count as letters. */
static int next_letter(struct bytes text, size_t *at, size_t end)
{
    while (*at < end) {
        uint8_t byte = text.data[(*at)++];

        if (isalnum(byte) || !isascii(byte))
            return tolower(byte);
    }
    return -1;
}

/* It may be wrong in saying yes, which only makes a span longer. */
static bool may_repeat_header(const struct records *records, size_t at, size_t end)
{
    size_t in_header = records->header_start;
    int letter;

    at += mark_size(records->text, at);
    do {
        letter = next_letter(records->text, &at, end);
        if (letter != next_letter(records->text, &in_header, records->start))
            return false;
    } while (letter >= 0);
    return true;
}

/* A later title has no more lines than there are above the first header, blank ones aside. */
static size_t through_next_header(const struct records *records, size_t end)
{
    size_t cells, titles = 0;

    for (size_t at = 0; at < records->header_start; titles++)
        at = end_of_csv_record(records->text, at, records->delimiter, &cells);
    for (size_t at = end, i = 0; titles > 0 && i < MAX_RECORDS_AHEAD && at < records->text.size; i++) {
        size_t next = end_of_csv_record(records->text, at, records->delimiter, &cells);

        if (may_repeat_header(records, at, next))
            return next;
        at += mark_size(records->text, at);
        titles -= next_letter(records->text, &at, next) >= 0;
        at = next;
    }
    return end;
}

static enum status cut_json(const struct records *records, struct json_scanner *in, size_t size,
                            struct span *span, struct error *err)
{
    bool more = scanner_peek(in) >= 0;

    if (records->in_array && span->start == records->start)
        TRY(scanner_next(in, true, ']', NULL, &more, err));
    while (more && span->end - span->start < size) {
        TRY(scanner_skip(in, err));
        span->end = (size_t)(in->at - records->text.data);
        more = scanner_peek(in) >= 0;
        if (records->in_array)
            TRY(scanner_next(in, false, ']', NULL, &more, err));
    }
    if (more == (scanner_peek(in) < 0))
        return scanner_expected(in, more ? "a row" : "nothing after the array", err);
    span->next = (size_t)(in->at - records->text.data);
    return STATUS_OK;
}

enum status records_cut(const struct records *records, size_t start, size_t size, struct span *span,
                        struct error *err)
{
    struct bytes text = records->text;

    *span = (struct span){start, start, start};
    if (records->format == ROWS_CSV) {
        for (size_t cells; span->end < text.size && span->end - start < size;)
            span->next = span->end = end_of_csv_record(text, span->end, records->delimiter, &cells);
        span->next = span->end = through_next_header(records, span->end);
        return STATUS_OK;
    }
    struct buffer unescaped = {0};
    struct json_scanner in = {.at = text.data + start, .end = text.data + text.size, .unescaped = &unescaped};
    enum status status = cut_json(records, &in, size, span, err);

    buffer_free(&unescaped);
    TRY_IN(status, "line %zu", records_line(records, (size_t)(in.at - text.data)));
    return STATUS_OK;
}

void records_set_header(struct records *records, struct span header)
{
    size_t max_cells = 0, cells;

    records->start = header.end;
    records->header_start = header.start;
    for (const char *delimiter = delimiters; *delimiter; delimiter++) {
        end_of_csv_record(bytes_of(records->text.data, header.end), header.start, *delimiter, &cells);
        if (cells > max_cells)
            records->delimiter = *delimiter;
        max_cells = MAX(max_cells, cells);
    }
}

void records_build_body(const struct records *records, struct span span, struct buffer *body)
{
    buffer_resize(body, 0);
    buffer_add(body, records->text.data, records->start);
    buffer_add(body, records->text.data + span.start, span.end - span.start);
    buffer_add_text(body, records->in_array ? "]" : "");
}

size_t records_line(const struct records *records, size_t offset)
{
    const uint8_t *data = records->text.data;
    size_t line = 1;

    for (size_t i = 0; i < offset; i++)
        line += data[i] == '\n' || (data[i] == '\r' && (i + 1 == records->text.size || data[i + 1] != '\n'));
    return line;
}
