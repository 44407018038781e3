/* Strict reading of a request's fields. A field that is missing, or a text that is null, leaves its output
 * alone; a wrong one is STATUS_INVALID, and the message names it. Lists of words end with NULL. */
#pragma once

#include "base/json.h"

/* The body must be an object with no other members than these. */
enum status json_check_fields(const struct json *body, const char *const *known,
                              struct error *err) MUST_CHECK;

/* `body` is what `text` parsed to, which has only the last of two members with one name. */
enum status json_check_no_repeats(struct bytes text, const struct json *body, struct error *err) MUST_CHECK;

enum status json_read_bool(const struct json *body, const char *key, bool *value,
                           struct error *err) MUST_CHECK;
enum status json_read_text(const struct json *body, const char *key, const char **text,
                           struct error *err) MUST_CHECK;
enum status json_read_choice(const struct json *body, const char *key, const char *const *choices,
                             const char **text, struct error *err) MUST_CHECK;
