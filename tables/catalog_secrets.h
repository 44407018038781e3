/* The properties of a catalog that the API never shows, and keeping them when the catalog is changed. No
 * message quotes a value. */
#pragma once

#include "base/buffer.h"
#include "base/json.h"

/* By its key, or because its value is a URI that holds a secret. `value` may be NULL. */
bool catalog_property_is_secret(const char *key, const char *value);

/* A copy of `given`, with the secrets of `stored` that it neither sets nor removes with a null. Their keys
 * are added to `kept`. `stored` has dotted keys, as a view's properties do. */
struct json *catalog_secrets_keep(struct arena *arena, const struct json *stored, const struct json *given,
                                  struct strings *kept) NEVER_NULL;

/* STATUS_INVALID if the change of a view's properties could send a kept secret to another server. */
enum status catalog_secrets_check_addresses(struct arena *arena, const struct json *before,
                                            const struct json *after, const struct strings *kept,
                                            struct error *err) MUST_CHECK;
