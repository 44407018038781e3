#include "engine/results/csv_cells.h"

#include "base/text.h"

static bool needs_quotes(struct bytes text)
{
    bool quoted = text.size == 0 || text_trim(text).size != text.size;

    for (size_t i = 0; !quoted && i < text.size; i++)
        quoted = text.data[i] == ',' || text.data[i] == '"' || text.data[i] == '\n' || text.data[i] == '\r';
    return quoted;
}

static void add_in_quotes(struct buffer *out, uint8_t byte)
{
    if (byte == '"')
        buffer_add_byte(out, '"');
    buffer_add_byte(out, byte);
}

void csv_add_cell(struct buffer *out, struct bytes text)
{
    if (!needs_quotes(text)) {
        buffer_add(out, text.data, text.size);
        return;
    }
    buffer_add_byte(out, '"');
    for (size_t i = 0; i < text.size; i++)
        add_in_quotes(out, text.data[i]);
    buffer_add_byte(out, '"');
}

/* In some languages Excel takes the full-width forms too. */
static bool starts_with_formula_sign(struct bytes text)
{
    static const uint32_t signs[] = {'=', '+', '-', '@', 0xFF1D, 0xFF0B, 0xFF0D, 0xFF20};
    uint32_t first = 0;

    utf8_decode(text, &first);
    for (size_t i = 0; i < COUNT_OF(signs); i++) {
        if (first == signs[i])
            return true;
    }
    return false;
}

/* Where the decimal sign is a comma, a spreadsheet splits lines at semicolons. It then misses the quotes
 * around a cell, so a new cell, and a formula, can begin after any of these bytes. */
static bool may_end_a_cell(uint8_t byte)
{
    return byte == ';' || byte == '\t' || byte == '\n' || byte == '\r';
}

void csv_add_spreadsheet_text(struct buffer *out, struct bytes text)
{
    bool quoted = needs_quotes(text), at_start = true;

    for (size_t i = 0; !quoted && i < text.size; i++)
        quoted = may_end_a_cell(text.data[i]);
    buffer_add_text(out, quoted ? "\"" : "");
    for (size_t i = 0; i < text.size; i++) {
        uint8_t byte = text.data[i];
        bool may_be_stripped = byte <= ' ' || byte == '"';

        if (at_start && starts_with_formula_sign(bytes_of(text.data + i, text.size - i)))
            buffer_add_byte(out, '\'');
        add_in_quotes(out, byte);
        at_start = may_end_a_cell(byte) || (at_start && may_be_stripped);
    }
    buffer_add_text(out, quoted ? "\"" : "");
}
