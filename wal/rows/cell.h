/* One value from the text that a user sent. Longs and decimals never pass through a double. */
#pragma once

#include "formats/iceberg/value.h"

/* For any type but string. False if the text is ambiguous, or if the type cannot hold it exactly. The arena
 * is used only for unusual spellings and for bytes. */
bool cell_parse(struct arena *arena, const struct type *type, struct bytes text, struct value *value);

/* STATUS_INVALID, with a message that says what the column takes. */
enum status cell_refuse(const struct field *field, struct bytes text, struct error *err) MUST_CHECK;
