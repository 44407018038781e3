/* Looking at every value of one column of a local file. */
#pragma once

#include "formats/parquet/values.h"

/* Gets the values of a page, or of a dictionary in place of the pages that use it. */
typedef void values_visitor(void *context, const struct values *values);

/* STATUS_CORRUPT for damage, and STATUS_UNSUPPORTED for an unknown codec or encoding. */
enum status parquet_visit_values(struct arena *arena, const char *path, struct parquet_footer *footer,
                                 size_t leaf, values_visitor *visit, void *context,
                                 struct error *err) MUST_CHECK;
