/* Thrift's compact protocol, in which Parquet's footers and page headers are written. Anything
 * malformed fails the cursor. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

enum wire_type {
    WIRE_STOP,
    WIRE_TRUE,
    WIRE_FALSE,
    WIRE_BYTE,
    WIRE_I16,
    WIRE_I32,
    WIRE_I64,
    WIRE_DOUBLE,
    WIRE_BINARY,
    WIRE_LIST,
    WIRE_SET,
    WIRE_MAP,
    WIRE_STRUCT,
    WIRE_UUID,
};

struct thrift_field {
    int id;
    int type;
};

/* Steps through a struct: for (struct thrift_field field = {0}; thrift_next_field(in, &field);)
 * The caller reads or skips each field's value. */
bool thrift_next_field(struct cursor *in, struct thrift_field *field);

/* Each of these fails the cursor if the field has another type. */
bool thrift_bool(struct cursor *in, const struct thrift_field *field);
int64_t thrift_integer(struct cursor *in, const struct thrift_field *field);
int32_t thrift_int32(struct cursor *in, const struct thrift_field *field);
struct bytes thrift_bytes(struct cursor *in, const struct thrift_field *field);
bool thrift_enter_struct(struct cursor *in, const struct thrift_field *field);

/* Starts a list, and returns how many items follow: never more than there are bytes left. */
size_t thrift_list(struct cursor *in, const struct thrift_field *field, enum wire_type item_type);

void thrift_skip(struct cursor *in, const struct thrift_field *field);

/* Writes a field's header, which depends on the id of the struct's previous field: 0 for the first. */
void thrift_write_field(struct buffer *out, const struct thrift_field *field, int last_id);
void thrift_write_list(struct buffer *out, enum wire_type item_type, size_t count);
void thrift_write_bytes(struct buffer *out, struct bytes value);
void thrift_write_stop(struct buffer *out);

/* A struct that is being written: it begins as {out}, and ends with thrift_write_stop(). */
struct thrift_struct {
    struct buffer *out;
    int last_id;
};

void thrift_put_bool(struct thrift_struct *to, int id, bool value);
void thrift_put_int32(struct thrift_struct *to, int id, int64_t value);
void thrift_put_int64(struct thrift_struct *to, int id, int64_t value);
void thrift_put_bytes(struct thrift_struct *to, int id, struct bytes value);

/* The caller then writes the items, or the inner struct's fields and its end. */
void thrift_put_list(struct thrift_struct *to, int id, enum wire_type item_type, size_t count);
struct thrift_struct thrift_put_struct(struct thrift_struct *to, int id);

/* Changes a boolean field, whose value lies in the first byte of its header. */
void thrift_set_bool(uint8_t *header, bool value);
