#include "base/json_scanner.h"

#include "base/text.h"

enum {
    MAX_DEPTH = 256,
    MAX_QUOTED_BYTES = 20,

    /* In an escape, a code point beyond 16 bits is a high surrogate and then a low one, with ten bits each.
     */
    FIRST_HIGH_SURROGATE = 0xd800,
    FIRST_LOW_SURROGATE = 0xdc00,
    LAST_SURROGATE = 0xdfff,
    SURROGATE_BITS = 10,
    FIRST_PAIRED_CODE_POINT = 0x10000,
};

enum status scanner_expected(struct json_scanner *in, const char *what, struct error *err)
{
    if (scanner_peek(in) < 0)
        return error_set(err, STATUS_INVALID, "malformed JSON: expected %s, and the text ends", what);
    if (in->never_quotes)
        return error_set(err, STATUS_INVALID, "malformed JSON: expected %s", what);
    int size = 0;

    while (size < MIN(in->end - in->at, MAX_QUOTED_BYTES) && in->at[size] != '\n' && in->at[size] != '\r')
        size++;
    return error_set(err, STATUS_INVALID, "malformed JSON: expected %s at \"%.*s\"", what, size, in->at);
}

static bool take_word(struct json_scanner *in, const char *word)
{
    size_t size = strlen(word);
    bool found = (size_t)(in->end - in->at) >= size && memcmp(in->at, word, size) == 0;

    in->at += found ? size : 0;
    return found;
}

static bool take_unit(struct json_scanner *in, uint32_t *unit)
{
    if (!take_word(in, "\\u") || in->end - in->at < 4)
        return false;
    *unit = 0;
    for (int i = 0; i < 4; i++) {
        int digit = text_hex_digit((char)*in->at++);

        if (digit < 0)
            return false;
        *unit = *unit << 4 | (uint32_t)digit;
    }
    return true;
}

/* Replaces a surrogate by the code point that it makes with the next escape. */
static enum status complete_surrogate_pair(struct json_scanner *in, uint32_t *unit, struct error *err)
{
    const uint8_t *after_first = in->at;
    uint32_t low = 0;
    bool has_second = *unit < FIRST_LOW_SURROGATE && take_unit(in, &low);

    if (has_second && low >= FIRST_LOW_SURROGATE && low <= LAST_SURROGATE) {
        *unit = FIRST_PAIRED_CODE_POINT + ((*unit - FIRST_HIGH_SURROGATE) << SURROGATE_BITS) +
                (low - FIRST_LOW_SURROGATE);
        return STATUS_OK;
    }
    if (!in->repairs_surrogates)
        return error_set(err, STATUS_INVALID, "a string has half of a surrogate pair, which is not UTF-8");
    in->at = after_first;
    *unit = UNICODE_REPLACEMENT;
    return STATUS_OK;
}

static enum status add_escape(struct json_scanner *in, struct error *err)
{
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *letter = in->end - in->at > 1 ? memchr(letters, in->at[1], sizeof letters - 1) : NULL;
    uint32_t unit;

    if (letter) {
        buffer_add_byte(in->unescaped, (uint8_t)meanings[letter - letters]);
        in->at += 2;
        return STATUS_OK;
    }
    if (!take_unit(in, &unit))
        return error_set(err, STATUS_INVALID, "malformed JSON: a string has a broken escape");
    if (unit >= FIRST_HIGH_SURROGATE && unit <= LAST_SURROGATE)
        TRY(complete_surrogate_pair(in, &unit, err));
    utf8_append(in->unescaped, unit);
    return STATUS_OK;
}

static struct bytes take_plain_run(struct json_scanner *in)
{
    const uint8_t *start = in->at, *at = start;

    while (at < in->end && *at != '"' && *at != '\\' && *at >= ' ')
        at++;
    in->at = at;
    return bytes_of(start, (size_t)(at - start));
}

/* From just after the opening quote. */
static enum status take_string(struct json_scanner *in, struct bytes *text, struct error *err)
{
    *text = take_plain_run(in);
    if (in->at < in->end && *in->at == '\\') {
        buffer_resize(in->unescaped, 0);
        buffer_add(in->unescaped, text->data, text->size);
        while (in->at < in->end && *in->at == '\\') {
            TRY(add_escape(in, err));
            struct bytes run = take_plain_run(in);
            buffer_add(in->unescaped, run.data, run.size);
        }
        *text = buffer_bytes(in->unescaped);
    }
    if (in->at == in->end || *in->at != '"')
        return error_set(err, STATUS_INVALID,
                         "malformed JSON: a string is not closed, or has a control character");
    in->at++;
    return STATUS_OK;
}

static bool take_either(struct json_scanner *in, uint8_t one, uint8_t other)
{
    bool found = in->at < in->end && (*in->at == one || *in->at == other);

    in->at += found;
    return found;
}

static bool take_digits(struct json_scanner *in)
{
    const uint8_t *start = in->at, *at = start;

    while (at < in->end && *at >= '0' && *at <= '9')
        at++;
    in->at = at;
    return at > start;
}

static bool take_number(struct json_scanner *in)
{
    take_either(in, '-', '-');
    if (!take_either(in, '0', '0') && !take_digits(in))
        return take_word(in, "Infinity");
    if (take_either(in, '.', '.') && !take_digits(in))
        return false;
    if (!take_either(in, 'e', 'E'))
        return true;
    take_either(in, '+', '-');
    return take_digits(in);
}

static bool take_unquoted(struct json_scanner *in, int first)
{
    switch (first) {
    case 'n':
        return take_word(in, "null");
    case 't':
        return take_word(in, "true");
    case 'f':
        return take_word(in, "false");
    case 'N':
        return take_word(in, "NaN");
    default:
        return take_number(in);
    }
}

enum status scanner_scalar(struct json_scanner *in, struct bytes *text, struct error *err)
{
    int first = scanner_peek(in);
    const uint8_t *start = in->at;

    if (first == '"') {
        in->at++;
        return take_string(in, text, err);
    }
    if (take_unquoted(in, first)) {
        *text = first == 'n' ? bytes_of(NULL, 0) : bytes_of(start, (size_t)(in->at - start));
        return STATUS_OK;
    }
    in->at = start;
    return scanner_expected(in, "a value", err);
}

enum status scanner_next(struct json_scanner *in, bool first, int closer, struct bytes *key, bool *more,
                         struct error *err)
{
    *more = !scanner_take(in, closer);
    if (!*more)
        return STATUS_OK;
    if (!first && !scanner_take(in, ','))
        return scanner_expected(in, key ? "',' or '}'" : "',' or ']'", err);
    if (!key)
        return STATUS_OK;
    if (!scanner_take(in, '"'))
        return scanner_expected(in, "a name in double quotes", err);
    TRY(take_string(in, key, err));
    return scanner_take(in, ':') ? STATUS_OK : scanner_expected(in, "':'", err);
}

static enum status skip(struct json_scanner *in, int depth, struct error *err)
{
    bool object = scanner_take(in, '{'), more;
    struct bytes text;

    if (!object && !scanner_take(in, '['))
        return scanner_scalar(in, &text, err);
    if (depth == MAX_DEPTH)
        return error_set(err, STATUS_INVALID, "the JSON is nested more than %d levels deep", MAX_DEPTH);
    for (bool first = true;; first = false) {
        TRY(scanner_next(in, first, object ? '}' : ']', object ? &text : NULL, &more, err));
        if (!more)
            return STATUS_OK;
        TRY(skip(in, depth + 1, err));
    }
}

enum status scanner_skip(struct json_scanner *in, struct error *err)
{
    return skip(in, 0, err);
}
