/* Schemas that come from clients: checked, and copied in one spelling so that two can be compared. */
#pragma once

#include "formats/iceberg/schema.h"

/* Parses a schema that a table of this format version could have. Any other is STATUS_INVALID. */
enum status schema_accept(struct arena *arena, const struct json *json, int64_t format_version,
                          struct schema *schema, struct error *err) MUST_CHECK;

/* A copy with no schema-id, of JSON that schema_parse() takes. */
struct json *schema_copy(struct arena *arena, const struct json *json);

/* The same, for JSON that schema_accept() takes, with the fields numbered from 1: a struct's own fields
 * before any inside them. */
struct json *schema_copy_renumbered(struct arena *arena, const struct json *json);
