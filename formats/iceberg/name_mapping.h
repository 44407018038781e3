/* The name mapping, which gives field ids to the columns of imported files (spec, "Name Mapping
 * Serialization"). A mapping is the JSON list for one level of nesting, and may be NULL. */
#pragma once

#include "formats/iceberg/table.h"
#include "formats/parquet/footer.h"

#define NAME_MAPPING_PROPERTY "schema.name-mapping.default"

/* STATUS_INVALID where the text is not a JSON array. */
enum status name_mapping_parse(struct arena *arena, const char *text, const struct json **mapping,
                               struct error *err) MUST_CHECK;

/* The mapping by which Java reads a file without any field id in a table without a mapping: its first column
 * has the id 1, and so on. NULL for a file that has an id, or two columns of one name. */
const struct json *name_mapping_by_position(struct arena *arena, const struct parquet_node *root);

/* Whether the mapping gives the field every name that it has had. Otherwise the field may now be read from
 * another column of a file than when that was imported. */
bool name_mapping_keeps_names(const struct table *table, const struct json *mapping, int field_id);

/* The mapping of what is nested in the field. */
const struct json *name_mapping_inside(const struct json *mapping, const struct field *field);

/* The column's own id, or else the one that the mapping gives its name, or else PARQUET_NO_ID. */
int64_t name_mapping_field_id(const struct json *mapping, const struct parquet_node *column);

/* The child that has the field's id, or NULL. The group may be NULL. */
const struct parquet_node *group_child_by_id(const struct parquet_node *group, const struct field *field);

/* Likewise, the first child without an id that has one of the field's names. */
const struct parquet_node *group_child_by_name(const struct parquet_node *group, const struct json *mapping,
                                               const struct field *field);

/* Whether a file's field id is one that the table has never given out, and so is not of a dropped column. */
bool column_id_is_foreign(const struct table *table, int64_t id);

/* Explains the first column with no field id or a foreign one that no column of the table reads, or returns
 * NULL. A rewrite would drop its values, which a mended mapping could still reach. Columns that the mapping
 * gives to a dropped field or lists with no field id, and those that only a dropped field's name fits, are
 * meant to go. */
const char *name_mapping_find_unread(struct arena *arena, const struct table *table,
                                     const struct json *mapping, const struct parquet_node *root);

/* Likewise for a file that is read by name_mapping_by_position(). It also explains a column whose position
 * and name disagree, since a rewrite would make permanent what a mapping could still correct. */
const char *name_mapping_find_misplaced(struct arena *arena, const struct table *table,
                                        const struct json *mapping, const struct parquet_node *root);
