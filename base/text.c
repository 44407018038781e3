#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <unistr.h>
#include <uuid/uuid.h>

enum {
    MAX_UTF8_BYTES = 4,
    FIRST_NON_ASCII = 0x80,
};

bool text_equal(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

bool text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_ends_with(const char *text, const char *suffix)
{
    size_t size = strlen(text);
    size_t suffix_size = strlen(suffix);

    return size >= suffix_size && strcmp(text + size - suffix_size, suffix) == 0;
}

bool text_to_int64(const char *text, int64_t *value)
{
    char *end;

    const char *digits = *text == '-' || *text == '+' ? text + 1 : text;

    /* strtoll() would skip white space. */
    if (!isdigit((unsigned char)*digits))
        return false;
    errno = 0;
    int64_t number = strtoll(text, &end, 10);
    if (errno != 0 || *end != '\0')
        return false;
    *value = number;
    return true;
}

int text_hex_digit(char digit)
{
    unsigned char byte = (unsigned char)digit;

    if (!isxdigit(byte))
        return -1;
    return isdigit(byte) ? byte - '0' : tolower(byte) - 'a' + 10;
}

const char *text_plural(int64_t count)
{
    return count == 1 ? "" : "s";
}

char *text_replace(struct arena *arena, const char *text, char from, char to)
{
    char *copy = arena_strdup(arena, text);

    for (char *at = strchr(copy, from); at; at = strchr(at + 1, from))
        *at = to;
    return copy;
}

char *text_percent_decode(struct arena *arena, struct bytes text, bool plus_is_space)
{
    char *decoded = arena_strndup(arena, text.data, text.size);
    char *out = decoded;

    if (strlen(decoded) != text.size)
        return NULL;
    for (const char *at = decoded; *at; at++) {
        if (*at != '%') {
            *out++ = (char)(plus_is_space && *at == '+' ? ' ' : *at);
            continue;
        }
        int high = text_hex_digit(at[1]);
        int low = high < 0 ? -1 : text_hex_digit(at[2]);
        bool is_nul = high == 0 && low == 0;

        if (low < 0 || is_nul)
            return NULL;
        *out++ = (char)(high * 16 + low);
        at += 2;
    }
    *out = '\0';
    return decoded;
}

/* Levenshtein's distance, ignoring case. Long texts are compared by their beginnings. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t row[128];
    size_t b_size = strnlen(b, COUNT_OF(row) - 1);

    for (size_t j = 0; j <= b_size; j++)
        row[j] = j;
    for (size_t i = 0; a[i] && i < COUNT_OF(row); i++) {
        size_t diagonal = row[0]++;

        for (size_t j = 1; j <= b_size; j++) {
            size_t substituted =
                diagonal + (tolower((unsigned char)a[i]) != tolower((unsigned char)b[j - 1]));

            diagonal = row[j];
            row[j] = MIN(substituted, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[b_size];
}

const char *text_nearest(const char *word, const char *const *candidates)
{
    const char *nearest = NULL;
    size_t min_distance = MAX(strlen(word) / 2, 2) + 1;

    for (; *candidates; candidates++) {
        size_t distance = edit_distance(word, *candidates);

        if (distance < min_distance) {
            min_distance = distance;
            nearest = *candidates;
        }
    }
    return nearest;
}

size_t utf8_decode(struct bytes text, uint32_t *code_point)
{
    if (text.size == 0)
        return 0;
    if (text.data[0] < FIRST_NON_ASCII) {
        *code_point = text.data[0];
        return 1;
    }
    int size = u8_mbtoucr(code_point, text.data, text.size);

    if (size > 0)
        return (size_t)size;
    *code_point = text.data[0];
    return 0;
}

void utf8_append(struct buffer *out, uint32_t code_point)
{
    uint8_t encoded[MAX_UTF8_BYTES];
    int size = u8_uctomb(encoded, code_point, MAX_UTF8_BYTES);

    if (size > 0)
        buffer_add(out, encoded, (size_t)size);
}

/* Tests the top bits of 32 bytes at a time. */
size_t text_ascii_length(struct bytes text)
{
    size_t at = 0;

    for (uint64_t words[4]; at + sizeof words <= text.size; at += sizeof words) {
        memcpy(words, text.data + at, sizeof words);
        if ((words[0] | words[1] | words[2] | words[3]) & UINT64_C(0x8080808080808080))
            break;
    }
    while (at < text.size && text.data[at] < FIRST_NON_ASCII)
        at++;
    return at;
}

/* u8_check() takes one byte at a time, so it gets only the runs between ASCII. No valid character crosses
 * the end of such a run. */
bool utf8_is_valid(struct bytes text)
{
    for (size_t at = text_ascii_length(text); at < text.size;) {
        size_t end = at;

        while (end < text.size && text.data[end] >= FIRST_NON_ASCII)
            end++;
        if (u8_check(text.data + at, end - at))
            return false;
        at = end + text_ascii_length(bytes_of(text.data + end, text.size - end));
    }
    return true;
}

struct bytes utf8_prefix(struct bytes text, size_t count)
{
    for (size_t at = 0; at < text.size; at++) {
        bool is_continuation = (text.data[at] & 0xc0) == 0x80;

        if (!is_continuation && count-- == 0)
            return bytes_of(text.data, at);
    }
    return text;
}

void utf8_append_repaired(struct buffer *out, struct bytes text)
{
    for (;;) {
        size_t valid = text_ascii_length(text);
        const uint8_t *invalid = valid < text.size ? u8_check(text.data + valid, text.size - valid) : NULL;

        valid = invalid ? (size_t)(invalid - text.data) : text.size;
        buffer_add(out, text.data, valid);
        if (!invalid)
            return;
        utf8_append(out, UNICODE_REPLACEMENT);
        text = bytes_of(invalid + 1, text.size - valid - 1);
    }
}

enum status text_check_word(const char *kind, const char *word, const char *const *known, struct error *err)
{
    for (size_t i = 0; known[i]; i++) {
        if (text_equal(word, known[i]))
            return STATUS_OK;
    }
    const char *nearest = text_nearest(word, known);
    struct buffer all = {0};

    if (nearest)
        return error_set(err, STATUS_INVALID, "unknown %s \"%s\"; did you mean \"%s\"?", kind, word, nearest);
    for (size_t i = 0; known[i]; i++)
        buffer_printf(&all, "%s%s", i ? ", " : "", known[i]);
    error_set(err, STATUS_INVALID, "unknown %s \"%.200s\"; known: %s", kind, word,
              all.size ? buffer_text(&all) : "none");
    buffer_free(&all);
    return STATUS_INVALID;
}

struct bytes text_without_bom(struct bytes text)
{
    static const char bom[] = "\xef\xbb\xbf";

    if (bytes_start_with(text, bom))
        return bytes_of(text.data + strlen(bom), text.size - strlen(bom));
    return text;
}

bool text_has_utf16_bom(struct bytes text)
{
    return bytes_start_with(text, "\xff\xfe") || bytes_start_with(text, "\xfe\xff");
}

struct bytes text_trim(struct bytes text)
{
    while (text.size > 0 && isspace(text.data[text.size - 1]))
        text.size--;
    while (text.size > 0 && isspace(text.data[0]))
        text = bytes_of(text.data + 1, text.size - 1);
    return text;
}

void text_add_json(struct buffer *out, struct bytes text)
{
    size_t start = 0;

    buffer_add_byte(out, '"');
    for (size_t i = 0; i < text.size; i++) {
        uint8_t byte = text.data[i];

        if (byte >= ' ' && byte != '"' && byte != '\\')
            continue;
        buffer_add(out, text.data + start, i - start);
        buffer_printf(out, byte < ' ' ? "\\u%04x" : "\\%c", byte);
        start = i + 1;
    }
    if (text.size > start)
        buffer_add(out, text.data + start, text.size - start);
    buffer_add_byte(out, '"');
}

bool text_is_uuid(const char *text)
{
    uuid_t parsed;

    return text && uuid_parse(text, parsed) == 0;
}
