#include "wal/rows/csv_scanner.h"

enum {
    MAX_CELLS = 100000
};

static bool ends_cell(const struct csv *csv)
{
    return csv->at == csv->end || *csv->at == csv->delimiter || *csv->at == '\n' || *csv->at == '\r';
}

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
    for (csv->at = quote + 1;
         csv->at < csv->end && (*csv->at != '"' || (csv->at + 1 < csv->end && csv->at[1] == '"'));
         csv->at += 1 + (*csv->at == '"'))
        csv->line += *csv->at == '\n';
    if (csv->at == csv->end)
        return error_set(err, STATUS_INVALID, "a quote is never closed");
    *cell = (struct csv_cell){bytes_of(quote + 1, (size_t)(csv->at - quote - 1)), true};
    for (csv->at++; csv->at < csv->end && *csv->at == ' ';)
        csv->at++;
    return ends_cell(csv) ? STATUS_OK
                          : error_set(err, STATUS_INVALID,
                                      "text follows a closing quote; write a quote inside a cell twice");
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
        csv->at += csv->spaced && csv->at + 1 < csv->end && csv->at[1] == ' ';
    }
    csv->at += csv->at < csv->end && *csv->at == '\r';
    csv->at += csv->at < csv->end && *csv->at == '\n';
    csv->line++;
    return STATUS_OK;
}
