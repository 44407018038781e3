/* The tokens of strict JSON (RFC 8259), with numbers left as text. Errors are STATUS_INVALID. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct json_scanner {
    const uint8_t *at;
    const uint8_t *end;
    struct buffer *unescaped; /* for a string that has escapes; it lasts until the next */
    bool never_quotes;        /* in messages, since the text may hold secrets */
    bool repairs_surrogates;  /* half of a pair becomes U+FFFD, and is no error */
};

/* Skips white space, and returns the next byte or, at the end, -1. */
static inline int scanner_peek(struct json_scanner *in)
{
    while (in->at < in->end && *in->at <= ' ' &&
           (*in->at == ' ' || *in->at == '\n' || *in->at == '\r' || *in->at == '\t'))
        in->at++;
    return in->at < in->end ? *in->at : -1;
}

static inline bool scanner_take(struct json_scanner *in, int expected)
{
    bool found = scanner_peek(in) == expected;

    in->at += found;
    return found;
}

enum status scanner_expected(struct json_scanner *in, const char *what, struct error *err);

/* A string's content, or the text of a number or of true or false; absent for null. UTF-8 is not checked. NaN
 * and Infinity, which Python writes, pass as numbers. */
enum status scanner_scalar(struct json_scanner *in, struct bytes *text, struct error *err) MUST_CHECK;

/* Steps to an object's next member, past its colon, or to an array's next element. *more is false once
 * `closer` has been taken. `key` is NULL for an array. */
enum status scanner_next(struct json_scanner *in, bool first, int closer, struct bytes *key, bool *more,
                         struct error *err) MUST_CHECK;

enum status scanner_skip(struct json_scanner *in, struct error *err) MUST_CHECK;
