/* JSON documents. The trees are Sinter's own because their memory must be counted while they grow: json-c
 * cannot stop a parse, and takes 7 to 250 times the size of the text. A tree here takes about twice that
 * size.
 *
 * A root belongs to the arena that made it, and every other value to its parent. A value that is replaced or
 * removed keeps its memory until the root is released. Readers accept NULL, which stands for both a missing
 * value and JSON's null, so lookups can be chained. Threads may share a document for reading, but not for
 * json_print(). */
#pragma once

#include "base/arena.h"

struct json;

enum json_kind {
    JSON_NULL,
    JSON_BOOLEAN,
    JSON_INTEGER,
    JSON_NUMBER,
    JSON_STRING,
    JSON_ARRAY,
    JSON_OBJECT,
};

#define JSON_MIN_METERED_BYTES (16 * KIB)

/* Parses exactly one value, after an optional byte order mark. Malformed text, nesting beyond `max_depth`
 * and integers that do not fit 64 bits are STATUS_INVALID, with a message that quotes nothing. A text of
 * JSON_MIN_METERED_BYTES or more makes the arena a metered one (arena_meter.h), so the call may wait for
 * memory or fail with STATUS_UNAVAILABLE. */
enum status json_parse(struct arena *arena, struct bytes text, int max_depth, struct json **out,
                       struct error *err) MUST_CHECK;

/* Compact text, which lasts as long as the root. */
const char *json_print(const struct json *value);

/* The same text in the caller's memory, without a NUL. */
size_t json_printed_size(const struct json *value);
void json_print_to(const struct json *value, char *text);

enum json_kind json_kind(const struct json *value);
struct json *json_get(const struct json *object, const char *key);
struct json *json_at(const struct json *array, size_t index);

/* The number of elements; 0 for anything but an array. */
size_t json_length(const struct json *array);

/* NULL unless the value is a string without NUL characters. */
const char *json_text(const struct json *value);
const char *json_get_text(const struct json *object, const char *key);

/* A string's bytes, NULs included; absent for any other kind. */
struct bytes json_bytes(const struct json *value);

/* A string as it is, a number or boolean as it prints, otherwise NULL. */
const char *json_scalar_text(const struct json *value);

bool json_int64(const struct json *value, int64_t *out);
bool json_uint64(const struct json *value, uint64_t *out);
int64_t json_get_int64(const struct json *object, const char *key, int64_t fallback);
bool json_is_true(const struct json *value);

/* The order of an object's members does not count. */
bool json_equal(const struct json *a, const struct json *b);

/* Visits an object's members in order:
 *     for (struct json_member member = {0}; json_next(object, &member);) */
struct json_member {
    const char *key;
    struct json *value;
    size_t position;
};

bool json_next(const struct json *object, struct json_member *member);

struct json *json_new_object(struct arena *arena) NEVER_NULL;
struct json *json_new_array(struct arena *arena) NEVER_NULL;
struct json *json_copy(struct arena *arena, const struct json *value);

/* For most of a document that may be large, as a table's metadata. It reserves the memory first. */
enum status json_copy_large(struct arena *arena, const struct json *value, struct json **copy,
                            struct error *err) MUST_CHECK;

/* Each of these sets a member of an object or, given a NULL key, appends to an array. Text is copied, with
 * bytes that are not UTF-8 replaced; NULL text, NaN and the infinities are JSON's null. */
void json_put_text(struct json *parent, const char *key, const char *text);
void json_put_int64(struct json *parent, const char *key, int64_t value);
void json_put_double(struct json *parent, const char *key, double value);
void json_put_bool(struct json *parent, const char *key, bool value);
void json_put_copy(struct json *parent, const char *key, const struct json *value);
struct json *json_put_object(struct json *parent, const char *key) NEVER_NULL;
struct json *json_put_array(struct json *parent, const char *key) NEVER_NULL;

/* An integer as a string, for readers that would round a long. */
void json_put_digits(struct json *parent, const char *key, int64_t value);

void json_remove(struct json *object, const char *key);
void json_remove_first(struct json *array, size_t count);

/* Removes the elements for which `drops` is true. Does nothing to anything but an array. */
void json_remove_if(struct json *array, bool (*drops)(const struct json *element, const void *context),
                    const void *context);

typedef int json_comparison(const struct json *a, const struct json *b, const void *context);

/* True of anything but an array. */
bool json_is_sorted(const struct json *array, json_comparison *compare, const void *context);

/* Writes nothing to an array that is sorted already, or to anything but an array. */
void json_sort(struct json *array, json_comparison *compare, const void *context);
