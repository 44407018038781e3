/* Pauses, as the commands show them. */
#pragma once

#include "base/json.h"

/* Its end and its reason, such as "until resumed: a backfill". */
const char *pause_terms(struct arena *arena, const struct json *pause);
