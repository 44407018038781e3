/* Rows from CSV. An empty cell is null, unless it is quoted and the column holds strings.
 *
 * Titles, and the headers of files that have been joined on, are skipped. But no line that could be a row,
 * even one that lacks its last cells, is skipped, and no such header is stored, unless the caller has said
 * which it is. */
#include "wal/rows/csv_header.h"

#include "base/map.h"

/* With the blank ones. */
enum {
    MAX_RECORDS_AHEAD = 100
};

/* The builder's column for each of the header's; NULL for the route field and for those with no name. */
static enum status members_of(struct csv *csv, struct csv_header *header, const struct rows_sink *sink,
                              struct batch_builder *builder, struct column_builder ***out, struct error *err)
{
    uintptr_t address = (uintptr_t)builder;
    struct bytes key = bytes_of(&address, sizeof address);

    if ((*out = map_get(header->members_by_builder, key)))
        return STATUS_OK;
    struct column_builder **members = *out = ARENA_ARRAY(csv->arena, struct column_builder *, header->count);
    bool *taken = ARENA_ARRAY(csv->arena, bool, builder->row.child_count);

    for (size_t i = 0; i < header->count; i++) {
        struct bytes name = text_trim(header->names[i]);

        members[i] = csv_member_for(builder, header->names[i], i);
        if (!members[i] && name.size > 0 && !is_route_field(sink, name))
            return builder_unknown_member(&builder->row, name, err);
        if (members[i] && taken[members[i] - builder->row.children])
            return error_set(err, STATUS_INVALID, "the header has column %s twice", members[i]->field->name);
        if (members[i])
            taken[members[i] - builder->row.children] = true;
    }
    map_put(csv->arena, header->members_by_builder, arena_copy(csv->arena, key), members);
    return STATUS_OK;
}

/* 12.000 is twelve thousand to a spreadsheet that writes decimal commas. */
static bool may_be_thousands(const struct type *type, struct bytes text)
{
    return (type->kind == TYPE_INT || type->kind == TYPE_LONG) && text.size > 4 && text.data[0] != '0' &&
           memcmp(text.data + text.size - 4, ".000", 4) == 0;
}

static enum status add_cell(const struct csv *csv, const struct csv_cell *cell, struct column_builder *column,
                            const struct rows_sink *sink, struct error *err)
{
    bool is_text = column->field->type.kind == TYPE_STRING || column->field->type.kind == TYPE_BINARY;

    if (is_text ? cell->text.size == 0 && !cell->quoted : text_trim(cell->text).size == 0)
        return builder_add_null(column, err);
    if (csv->delimiter != ',' && may_be_thousands(&column->field->type, text_trim(cell->text)))
        return error_set(
            err, STATUS_INVALID,
            "column %s: a number that ends in .000 may mean thousands; write it without the point",
            column->field->full_name);
    return column->children ? json_value_read(column, csv_text_of(csv, cell), sink, err)
                            : builder_add_text(column, csv_text_of(csv, cell), err);
}

static enum status add_cells(const struct csv *csv, const struct csv_header *header,
                             const struct rows_sink *sink, struct column_builder *const *members,
                             struct error *err)
{
    for (size_t i = 0; i < csv_cell_count(csv); i++) {
        if ((i >= header->count || text_trim(header->names[i]).size == 0) &&
            !csv_cell_is_empty(csv_cell_at(csv, i)))
            return error_set(err, STATUS_INVALID,
                             "cell %zu has a value, and the header has no name for it; quote a value that "
                             "holds the delimiter",
                             i + 1);
    }
    for (size_t i = 0, count = MIN(header->named, csv_cell_count(csv)); i < count; i++) {
        if (members[i])
            TRY(add_cell(csv, csv_cell_at(csv, i), members[i], sink, err));
    }
    return STATUS_OK;
}

static enum status read_row(struct csv *csv, struct csv_header *header, const struct rows_sink *sink,
                            struct error *err)
{
    struct batch_builder *builder = NULL;
    struct column_builder **members;
    size_t named = header->named;

    if (csv_cell_count(csv) < named)
        return error_set(err, STATUS_INVALID,
                         "it has %zu cell%s, and the header has %zu; column %s is the first without one",
                         csv_cell_count(csv), text_plural((int64_t)csv_cell_count(csv)), named,
                         (const char *)header->names[csv_cell_count(csv)].data);
    TRY(sink->choose(sink->context,
                     sink->route_field ? csv_text_of(csv, csv_cell_at(csv, header->route))
                                       : bytes_of(NULL, 0),
                     &builder, err));
    if (!builder)
        return STATUS_OK;
    TRY(members_of(csv, header, sink, builder, &members, err));
    TRY(add_cells(csv, header, sink, members, err));
    TRY(builder_end_nested(&builder->row, err));
    return rows_check_size(sink, err);
}

static bool takes_nulls(const struct csv_header *header)
{
    for (size_t i = 0; i < header->named; i++) {
        const struct column_builder *member = csv_member_for(header->builder, header->names[i], i);

        if (member && member->field->required)
            return false;
    }
    return true;
}

/* Whether a record with no value is a row. With routing it cannot be, since it names no table. */
static enum status judge_empty(const struct csv *csv, const struct csv_header *header,
                               const struct rows_sink *sink, bool *is_row, struct error *err)
{
    bool whole = header->builder && csv_cell_count(csv) >= header->named;

    *is_row = whole && sink->empty_rows == EMPTY_ROWS_KEEP;
    if (whole && sink->empty_rows == EMPTY_ROWS_UNSTATED && csv_cell_count(csv) > 1 && takes_nulls(header))
        return error_set(err, STATUS_INVALID,
                         "it has only delimiters, and may be a row of nulls or a spreadsheet's blank line; "
                         "say which with ?empty-rows=keep or ?empty-rows=skip");
    return STATUS_OK;
}

/* Tries the record on a batch of its own; a short one is judged by the cells that it has. With routing its
 * table is not known, so its shape decides. */
static bool could_be_row(struct csv *csv, struct csv_header *header, const struct rows_sink *sink)
{
    struct column_builder **members;
    struct error ignored;
    bool is_short = csv_cell_count(csv) < header->named;

    if (!header->builder)
        return header->route >= csv_cell_count(csv) || csv_cell_at(csv, header->route)->text.size > 0;
    if (members_of(csv, header, sink, header->builder, &members, &ignored) != STATUS_OK)
        return false;
    struct arena arena = {0};
    struct batch_builder *trial = builder_new(&arena, header->builder->schema, ARENA_NEW(&arena, size_t));
    struct column_builder **columns = ARENA_ARRAY(&arena, struct column_builder *, header->count);

    for (size_t i = 0; i < header->count; i++)
        columns[i] = members[i] ? &trial->row.children[members[i] - header->builder->row.children] : NULL;
    bool fits = add_cells(csv, header, sink, columns, &ignored) == STATUS_OK &&
                (is_short || builder_end_nested(&trial->row, &ignored) == STATUS_OK);

    arena_release(&arena);
    return fits;
}

struct reading {
    struct csv csv;
    struct csv_header header;
    const struct rows_sink *sink;
    struct skipped_lines skipped;

    /* Above the first header. A later one may have as many lines of title, as wide. */
    struct bytes *titles;
    size_t title_count;
    size_t widest_title;
};

/* Excel's line that names the delimiter. */
static bool is_separator_hint(struct bytes line)
{
    return line.size >= strlen("sep=") && line.size <= strlen("sep=,") && memcmp(line.data, "sep=", 4) == 0;
}

/* The record that has just been read, as it was written. */
static struct bytes line_from(const uint8_t *start, const struct csv *csv)
{
    return text_trim(bytes_of(start, (size_t)(csv->at - start)));
}

/* One cell, under a header of several whose first column takes any text: the usual shape of a title. */
static bool is_lone_text(const struct reading *reading)
{
    const struct csv_header *header = &reading->header;

    if (csv_cell_count(&reading->csv) > 1 || header->named == 1)
        return false;
    const struct column_builder *first =
        header->builder ? csv_member_for(header->builder, header->names[0], 0) : NULL;

    return !first || first->field->type.kind == TYPE_STRING;
}

/* For the record that has just been read. One that is as wide as the header may be a row with a bad value.
 * Lone text is a title at the top of a file, but below rows it may be one more that was cut short. */
static bool is_title(struct reading *reading, struct bytes line, size_t filled, bool at_top)
{
    bool is_wide = filled > 1 && filled >= reading->header.filled;

    if (is_separator_hint(line) || (at_top && is_lone_text(reading)))
        return true;
    return !is_wide && !could_be_row(&reading->csv, &reading->header, reading->sink);
}

static enum status skip_first_titles(struct reading *reading, struct error *err)
{
    struct csv *csv = &reading->csv;

    while (csv->at < reading->header.start) {
        size_t filled;

        csv_skip_mark(csv);
        const uint8_t *start = csv->at;

        TRY(csv_read_record(csv, &filled, err));
        if (filled == 0)
            continue;
        struct bytes line = line_from(start, csv);

        if (!reading->sink->skips_titles && !is_title(reading, line, filled, true))
            return error_set(err, STATUS_INVALID,
                             "it is above the header, and could be a row. If it is one, put it below the "
                             "header; if it is a title, remove it or say so with ?titles=skip");
        *ARENA_PUSH(csv->arena, reading->titles, reading->title_count) = line;
        reading->skipped.titles++;
        reading->widest_title = MAX(reading->widest_title, filled);
    }
    return STATUS_OK;
}

static bool repeats_title(const struct reading *reading, struct bytes line)
{
    for (size_t i = 0; i < reading->title_count; i++) {
        if (bytes_equal(reading->titles[i], line))
            return true;
    }
    return false;
}

/* Skips the lines up to a repeated header. It skips none if the first is a row with every value, which is
 * then the last of its file. A byte order mark shows where the next file begins. */
static enum status skip_later_titles(struct reading *reading, const uint8_t *header_start, bool *skipped,
                                     struct error *err)
{
    struct csv *csv = &reading->csv;
    bool at_top = false;

    while (csv->at < header_start) {
        size_t filled;

        at_top |= csv_skip_mark(csv);
        const uint8_t *start = csv->at;

        TRY(csv_read_record(csv, &filled, err));
        if (filled == 0)
            continue;
        struct bytes line = line_from(start, csv);

        if (!repeats_title(reading, line) && !is_title(reading, line, filled, at_top)) {
            if (!*skipped && !at_top && filled >= reading->header.filled)
                return STATUS_OK;
            return error_set(
                err, STATUS_INVALID,
                "it is above a repeated header, and could be a title or a row that lacks values. "
                "Send each file by itself");
        }
        reading->skipped.titles++;
        *skipped = true;
    }
    return STATUS_OK;
}

/* Whether a repeated header follows, with only what may be its title before it, and where it begins. */
static bool find_header_ahead(struct reading *reading, struct csv csv, const uint8_t **start)
{
    struct error ignored;
    size_t titles = 0, filled;

    for (int i = 0; i < MAX_RECORDS_AHEAD && csv.at < csv.end; i++) {
        *start = csv.at;
        csv_skip_mark(&csv);
        if (csv_read_record(&csv, &filled, &ignored) != STATUS_OK)
            return false;
        if (filled == 0)
            continue;
        if (csv_header_match(&reading->header, &csv, filled) == HEADER_SAME)
            return true;
        if (++titles > reading->title_count || filled > reading->widest_title)
            return false;
    }
    return false;
}

/* The record that has just been read began at `before`. Skips it, through the next header, if it is the first
 * line of that header's title. */
static enum status skip_joined_head(struct reading *reading, struct csv before, bool *skipped,
                                    struct error *err)
{
    struct csv *csv = &reading->csv;
    const uint8_t *header_start = before.at;
    size_t filled;

    *csv = before;
    if (find_header_ahead(reading, before, &header_start))
        TRY(skip_later_titles(reading, header_start, skipped, err));
    if (*skipped)
        reading->skipped.headers++;
    else
        *csv = before;
    csv_skip_mark(csv);
    return csv_read_record(csv, &filled, err);
}

static enum status skip_header(struct reading *reading, enum header_match match, bool marked,
                               struct error *err)
{
    bool is_stated = reading->sink->repeated_headers == REPEATED_HEADERS_SKIP;

    if (match == HEADER_OTHER)
        return error_set(err, STATUS_INVALID,
                         "it names other columns than the header, or in another order. Send each file by "
                         "itself; or, if it is a row, say so with ?repeated-headers=keep");
    if (!is_stated && !marked && could_be_row(&reading->csv, &reading->header, reading->sink))
        return error_set(err, STATUS_INVALID,
                         "it repeats the header, as where files have been joined, but could also be a row; "
                         "say which with ?repeated-headers=skip or ?repeated-headers=keep");
    reading->skipped.headers++;
    return STATUS_OK;
}

static enum status read_line(struct reading *reading, bool *is_row, struct error *err)
{
    struct csv *csv = &reading->csv;
    const struct csv before = *csv;
    bool may_be_joined = reading->sink->repeated_headers != REPEATED_HEADERS_KEEP;
    bool marked = may_be_joined && csv_skip_mark(csv), skipped = false;
    size_t filled;

    TRY(csv_read_record(csv, &filled, err));
    if (filled > 0 && may_be_joined) {
        enum header_match match = csv_header_match(&reading->header, csv, filled);

        if (match != HEADER_NONE)
            return skip_header(reading, match, marked, err);
        if (filled <= reading->widest_title)
            TRY(skip_joined_head(reading, before, &skipped, err));
    }
    *is_row = filled > 0 && !skipped;
    if (filled == 0)
        TRY(judge_empty(csv, &reading->header, reading->sink, is_row, err));
    return *is_row ? read_row(csv, &reading->header, reading->sink, err) : STATUS_OK;
}

static enum status read_head(struct reading *reading, struct error *err)
{
    struct csv below = reading->csv;

    TRY(csv_header_read(&below, reading->sink, &reading->header, err));
    reading->csv.delimiter = below.delimiter;
    TRY_IN(skip_first_titles(reading, err), "line %zu", reading->csv.record_line);
    reading->csv = below;
    return STATUS_OK;
}

enum status csv_rows_read(struct arena *arena, struct bytes body, const struct rows_sink *sink,
                          struct error *err)
{
    struct reading reading = {.csv = {arena, body.data, body.data + body.size, ',', false, 1, 1,
                                      buffer_in(arena), buffer_in(arena)},
                              .sink = sink};

    if (text_trim(body).size == 0)
        return STATUS_OK;
    TRY(read_head(&reading, err));
    for (size_t row = 1; reading.csv.at != reading.csv.end;) {
        bool is_row = false;

        TRY_IN(read_line(&reading, &is_row, err), "row %zu (line %zu)", row, reading.csv.record_line);
        row += is_row;
    }
    if (sink->skipped)
        *sink->skipped = reading.skipped;
    return STATUS_OK;
}
