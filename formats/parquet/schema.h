/* The schema within a footer. For this folder's use. */
#pragma once

#include "formats/parquet/footer.h"
#include "formats/parquet/thrift.h"

enum {
    REPETITION_REQUIRED,
    REPETITION_OPTIONAL,
    REPETITION_REPEATED,
};

enum {
    UNIT_MILLIS = 1,
    UNIT_MICROS,
    UNIT_NANOS,
};

enum {
    NOT_CONVERTED = -1,
    CONVERTED_UTF8,
    CONVERTED_MAP,
    CONVERTED_LIST = 3,
    CONVERTED_DECIMAL = 5,
    CONVERTED_DATE,
    CONVERTED_TIME_MILLIS,
    CONVERTED_TIME_MICROS,
    CONVERTED_TIMESTAMP_MILLIS,
    CONVERTED_TIMESTAMP_MICROS,
    CONVERTED_UINT_8,
    CONVERTED_INT_8 = 15,
};

/* Reads the list of schema elements into the footer's tree and leaves. */
void parquet_read_schema(struct arena *arena, struct cursor *in, const struct thrift_field *field,
                         struct parquet_footer *footer);

/* Writes that list as field 2 of a footer. A meaning that none of Iceberg's types can be read from is left
 * out, and so is the width of an integer. */
void parquet_write_schema(struct thrift_struct *footer, const struct parquet_node *root);
