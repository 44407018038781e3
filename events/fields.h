/* Checked copies of the names and ids in an event. `field` is what a message calls the value. Each reader
 * fails with STATUS_INVALID. */
#pragma once

#include "base/json.h"

/* Valid UTF-8 of 1 to 1,024 bytes, without control characters. */
enum status field_name(struct arena *arena, struct bytes text, const char *field, const char **out,
                       struct error *err) MUST_CHECK;

/* A member that is a name. A missing optional one leaves `out` alone. */
enum status field_required_name(struct arena *arena, const struct json *object, const char *field,
                                const char **out, struct error *err) MUST_CHECK;
enum status field_optional_name(struct arena *arena, const struct json *object, const char *field,
                                const char **out, struct error *err) MUST_CHECK;

/* A namespace whose levels the producer joined by `separator`. */
enum status field_levels(struct arena *arena, struct bytes text, char separator, const char *field,
                         const char **out, struct error *err) MUST_CHECK;

/* A member that is an array of levels or a dotted string. */
enum status field_namespace(struct arena *arena, const struct json *object, const char *field,
                            const char **out, struct error *err) MUST_CHECK;

/* The same, where the last level is the table. */
enum status field_identifier(struct arena *arena, const struct json *object, const char *field,
                             const char **namespace, const char **table, struct error *err) MUST_CHECK;

/* Reads "snapshot-id", an integer or a string of digits. `found` is false if it is missing or null. */
enum status field_snapshot_id(const struct json *object, bool *found, int64_t *id,
                              struct error *err) MUST_CHECK;
