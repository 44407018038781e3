/* Small operations on UTF-8 text. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Either side may be NULL, which equals only NULL. */
bool text_equal(const char *a, const char *b);
bool text_starts_with(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);

/* The whole text must be a decimal integer in range; otherwise *value is left alone. */
bool text_to_int64(const char *text, int64_t *value);

/* The value of a hexadecimal digit, or -1. */
int text_hex_digit(char digit);

/* Whether it is a UUID in its usual 36 characters, of either case. NULL is not. */
bool text_is_uuid(const char *text);

/* "s" unless the count is one. */
const char *text_plural(int64_t count);

/* A copy with every `from` changed to `to`. */
char *text_replace(struct arena *arena, const char *text, char from, char to);

/* Undoes %XX escapes, and with `plus_is_space` a form's '+'. NULL for a broken escape or a NUL. */
char *text_percent_decode(struct arena *arena, struct bytes text, bool plus_is_space);

/* The candidate within a few typing mistakes of `word`, or NULL. The list ends with NULL. */
const char *text_nearest(const char *word, const char *const *candidates);

/* STATUS_INVALID unless the word is known; the message offers the nearest, or else all. `kind` is such as
 * "key". */
enum status text_check_word(const char *kind, const char *word, const char *const *known,
                            struct error *err) MUST_CHECK;

/* Without white space at either end. */
struct bytes text_trim(struct bytes text);

/* Without the byte order mark that UTF-8 may begin with. */
struct bytes text_without_bom(struct bytes text);

/* Whether it begins with the byte order mark of UTF-16, in either byte order. */
bool text_has_utf16_bom(struct bytes text);

/* Appends UTF-8 text as a JSON string. */
void text_add_json(struct buffer *out, struct bytes text);

#define UNICODE_REPLACEMENT 0xfffd

/* The C0 controls, DEL and the C1 controls. */
static inline bool unicode_is_control(uint32_t code_point)
{
    return code_point < 0x20 || (code_point >= 0x7f && code_point <= 0x9f);
}

/* Reads one code point and returns its length in bytes. That is 0 at the end, and also where the bytes are
 * not UTF-8; *code_point is then the first of them. */
size_t utf8_decode(struct bytes text, uint32_t *code_point);

/* Appends nothing for a surrogate, or for a number beyond Unicode. */
void utf8_append(struct buffer *out, uint32_t code_point);

bool utf8_is_valid(struct bytes text);

/* How many bytes come before the first that is not ASCII. */
size_t text_ascii_length(struct bytes text);

/* The first `count` code points. */
struct bytes utf8_prefix(struct bytes text, size_t count);

/* Appends the text with U+FFFD in place of each byte that is not UTF-8. */
void utf8_append_repaired(struct buffer *out, struct bytes text);
