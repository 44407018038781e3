/* Makes a Parquet file of row groups from others, copying their pages as they are. */
#pragma once

#include "formats/parquet/footer.h"

/* Adjacent row groups of one local file. */
struct parquet_piece {
    const char *path;
    const struct parquet_footer *footer;
    size_t first, end;
};

/* Creates the file, with the first piece's other metadata. STATUS_UNSUPPORTED where the schemas differ, or a
 * row group has a page index or a bloom filter. Not durable. */
enum status parquet_join(const char *path, const struct parquet_piece *pieces, size_t count,
                         struct error *err) MUST_CHECK;
