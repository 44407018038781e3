/* A table's schema as DuckDB is to see and write it. Readers find columns by field id, so the names may
 * differ from the table's. DuckDB ignores letter case, so names that differ only in case get the field id
 * added. In files, names are also sanitised as Java does it. */
#pragma once

#include "base/map.h"
#include "formats/iceberg/value.h"

#define UUID_SIZE 16

struct columns {
    struct arena *arena;
    const struct schema *schema;
    struct map *names; /* by field id */
};

enum naming {
    NAMES_FOR_FILES,
    NAMES_FOR_USERS,
};

struct columns columns_of(struct arena *arena, const struct schema *schema, enum naming naming);

const char *column_name(const struct columns *columns, const struct field *field);

/* Pieces of SQL, which live in the columns' arena. */
const char *column_quoted(const struct columns *columns, const struct field *field);
const char *column_type(const struct columns *columns, const struct type *type);
const char *column_constant(const struct columns *columns, const struct type *type,
                            const struct value *value);

/* The argument of COPY's FIELD_IDS. */
const char *columns_field_ids(const struct columns *columns);

/* A condition that holds for a row with -0.0 anywhere in it, or NULL where the schema has no such type. */
const char *columns_negative_zero(const struct columns *columns);

/* A condition for the rows that lack a required value at any depth of the column. NULL if it requires none.
 */
const char *column_lacks_value(const struct columns *columns, const struct field *column);
