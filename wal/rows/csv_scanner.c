#include "wal/rows/csv_scanner.h"

enum {
    MAX_CELLS = 100000
};

struct csv csv_over(struct arena *arena, struct bytes text)
{
    return (struct csv){.arena = arena,
                        .at = text.data,
                        .end = text.data + text.size,
                        .delimiter = ',',
                        .line = 1,
                        .record_line = 1,
                        .cells = buffer_in(arena),
                        .unquoted = buffer_in(arena)};
}

static bool ends_cell(const struct csv *csv)
{
    return csv->at == csv->end || *csv->at == csv->delimiter || *csv->at == '\n' || *csv->at == '\r';
}

static bool is_followed_by(const struct csv *csv, uint8_t byte)
{
    return csv->at + 1 < csv->end && csv->at[1] == byte;
}

static void skip_if_at(struct csv *csv, uint8_t byte)
{
    if (csv->at < csv->end && *csv->at == byte)
        csv->at++;
}

static void skip_to_closing_quote(struct csv *csv)
{
    for (; csv->at < csv->end; csv->at++) {
        if (*csv->at == '"') {
            if (!is_followed_by(csv, '"'))
                return;
            csv->at++;
        }
        csv->line += *csv->at == '\n';
    }
}

/* Spaces around a quoted cell are ignored. A quote anywhere but at the start of a cell is ordinary text. */
static enum status read_cell(struct csv *csv, struct csv_cell *cell, struct error *err)
{
    const uint8_t *start = csv->at, *quote = start;

    while (quote < csv->end && *quote == ' ')
        quote++;
    if (quote == csv->end || *quote != '"') {
        while (!ends_cell(csv))
            csv->at++;
        *cell = (struct csv_cell){bytes_of(start, (size_t)(csv->at - start)), false};
        return STATUS_OK;
    }
    csv->at = quote + 1;
    skip_to_closing_quote(csv);
    if (csv->at == csv->end)
        return error_set(err, STATUS_INVALID, "a quote is never closed");
    *cell = (struct csv_cell){bytes_of(quote + 1, (size_t)(csv->at - quote - 1)), true};
    for (csv->at++; csv->at < csv->end && *csv->at == ' ';)
        csv->at++;
    if (!ends_cell(csv))
        return error_set(err, STATUS_INVALID,
                         "text follows a closing quote; write a quote inside a cell twice");
    return STATUS_OK;
}

enum status csv_read_record(struct csv *csv, size_t *filled, struct error *err)
{
    buffer_resize(csv->cells, 0);
    csv->record_line = csv->line;
    for (*filled = 0;; csv->at++) {
        struct csv_cell cell = {0};

        TRY(read_cell(csv, &cell, err));
        buffer_add(csv->cells, &cell, sizeof cell);
        *filled += !csv_cell_is_empty(&cell);
        if (csv_cell_count(csv) > MAX_CELLS)
            return error_set(err, STATUS_INVALID, "there are more than %d cells in a line", MAX_CELLS);
        if (csv->at == csv->end || *csv->at != csv->delimiter)
            break;
        if (csv->spaced && is_followed_by(csv, ' '))
            csv->at++;
    }
    skip_if_at(csv, '\r');
    skip_if_at(csv, '\n');
    csv->line++;
    return STATUS_OK;
}
