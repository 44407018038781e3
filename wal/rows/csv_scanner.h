/* Reads the records of a CSV (RFC 4180) as spreadsheets write it. A copy of the struct can read ahead, but
 * shares the cells. */
#pragma once

#include "base/text.h"

struct csv_cell {
    struct bytes text; /* a quoted cell's may still have its doubled quotes */
    bool quoted;
};

struct csv {
    struct arena *arena;
    const uint8_t *at;
    const uint8_t *end;
    uint8_t delimiter;
    bool spaced;        /* in the header a space follows every delimiter, so it is no part of a value */
    size_t line;        /* of `at`, from 1 */
    size_t record_line; /* on which the last record began */
    struct buffer *cells;
    struct buffer *unquoted;
};

/* A scanner at the start of the text, with commas for delimiters. */
struct csv csv_over(struct arena *arena, struct bytes text);

static inline size_t csv_cell_count(const struct csv *csv)
{
    return csv->cells->size / sizeof(struct csv_cell);
}

static inline const struct csv_cell *csv_cell_at(const struct csv *csv, size_t index)
{
    return (const struct csv_cell *)(const void *)csv->cells->data + index;
}

/* The cell's text with its doubled quotes undone. It lasts until the next call. */
static inline struct bytes csv_text_of(const struct csv *csv, const struct csv_cell *cell)
{
    if (!cell->quoted || !memchr(cell->text.data, '"', cell->text.size))
        return cell->text;
    buffer_resize(csv->unquoted, 0);
    for (size_t i = 0; i < cell->text.size; i += cell->text.data[i] == '"' ? 2 : 1)
        buffer_add_byte(csv->unquoted, cell->text.data[i]);
    return buffer_bytes(csv->unquoted);
}

static inline bool csv_cell_is_empty(const struct csv_cell *cell)
{
    return !cell->quoted && text_trim(cell->text).size == 0;
}

/* Reads one record. *filled counts its cells that are not empty. */
enum status csv_read_record(struct csv *csv, size_t *filled, struct error *err) MUST_CHECK;

/* Passes over a byte order mark, with which a concatenated file may begin. False if there is none. */
static inline bool csv_skip_bom(struct csv *csv)
{
    const uint8_t *before = csv->at;

    csv->at = text_without_bom(bytes_of(before, (size_t)(csv->end - before))).data;
    return csv->at != before;
}
