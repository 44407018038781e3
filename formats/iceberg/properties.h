/* Iceberg's own table properties that Sinter reads, and which values each may have. Reading one never fails:
 * a bad value gives the fallback, so that rows can always be flushed. A job that should not run on a fallback
 * is stopped beforehand, by property_is_in_effect() and property_check(). */
#pragma once

#include "formats/iceberg/table.h"

enum property_use {
    PROPERTY_UNUSED, /* or its fallback is right for every job */
    PROPERTY_FOR_DATA_FILES,
    PROPERTY_FOR_MANIFESTS,
    PROPERTY_FOR_COMMITS,
    PROPERTY_FOR_EXPIRY,
};

enum property_use property_use_of(const char *key);

/* False for a property of a column that the table lacks, or of a feature that it has turned off. */
bool property_is_in_effect(const struct table *table, const char *key);

/* STATUS_INVALID for a value that Sinter cannot use; the message names the key. An unknown key passes. */
enum status property_check(const char *key, const char *value, struct error *err) MUST_CHECK;

/* Likewise, but it also passes what only other engines can use, or ignore. */
enum status property_check_for_engines(const char *key, const char *value, struct error *err) MUST_CHECK;

/* The fallback stands in for a value that is missing or bad. */
const char *property_text(const struct table *table, const char *key, const char *fallback);
int64_t property_number(const struct table *table, const char *key, int64_t fallback);
