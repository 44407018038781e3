/* Iceberg's types and schemas (spec, "Schemas and Data Types"). Immutable once parsed. */
#pragma once

#include "base/json.h"

enum type_kind {
    TYPE_BOOLEAN,
    TYPE_INT,
    TYPE_LONG,
    TYPE_DATE,
    TYPE_TIME,
    TYPE_TIMESTAMP,
    TYPE_TIMESTAMPTZ,
    TYPE_TIMESTAMP_NS,
    TYPE_TIMESTAMPTZ_NS,
    TYPE_FLOAT,
    TYPE_DOUBLE,
    TYPE_DECIMAL,
    TYPE_STRING,
    TYPE_UUID,
    TYPE_FIXED,
    TYPE_BINARY,
    TYPE_STRUCT,
    TYPE_LIST,    /* one field, "element" */
    TYPE_MAP,     /* two fields, "key" and "value" */
    TYPE_UNKNOWN, /* a type of a later format version, or of none */
};

struct type {
    enum type_kind kind;
    const char *name; /* as the metadata spells it */
    int precision;
    int scale;
    int length; /* of a fixed or uuid */
    struct field *fields;
    size_t field_count;
};

struct field {
    int id;
    const char *name;
    const char *full_name; /* dotted, from the top of the schema */
    bool required;
    bool repeated; /* somewhere inside a list or map */
    struct type type;
    const struct json *initial_default;
    const struct json *write_default;
};

struct schema {
    int id;
    struct type root;
    const struct field **all; /* every field at every depth, each before its children */
    size_t all_count;
    const struct json *json;
};

/* The schema borrows from `json`. */
enum status schema_parse(struct arena *arena, const struct json *json, struct schema *schema,
                         struct error *err) MUST_CHECK;

const struct field *schema_field(const struct schema *schema, int id);

/* By dotted name. Letter case counts only where it has to tell two fields apart. */
const struct field *schema_field_named(const struct schema *schema, const char *full_name);

bool type_is_nested(const struct type *type);

static inline bool type_is_timestamp(const struct type *type)
{
    return type->kind >= TYPE_TIMESTAMP && type->kind <= TYPE_TIMESTAMPTZ_NS;
}

static inline bool type_is_in_nanos(const struct type *type)
{
    return type->kind == TYPE_TIMESTAMP_NS || type->kind == TYPE_TIMESTAMPTZ_NS;
}

static inline bool type_is_in_utc(const struct type *type)
{
    return type->kind == TYPE_TIMESTAMPTZ || type->kind == TYPE_TIMESTAMPTZ_NS;
}

/* The least number of bytes that holds every decimal of this precision. */
size_t decimal_bytes(int precision);

/* Reads a member that must be a non-negative 32-bit integer. */
bool json_get_id(const struct json *object, const char *key, int *id);
