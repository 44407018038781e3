/* Taking the zone off a footer's nanosecond timestamps. */
#include "formats/parquet/footer.h"

#include "base/files.h"
#include "formats/parquet/thrift.h"

static bool has_nanos(const struct parquet_node *leaf)
{
    return leaf->meaning == MEANS_TIMESTAMP && leaf->in_nanos && leaf->utc_flag;
}

bool parquet_has_nanos_in_utc(const struct parquet_footer *footer)
{
    for (size_t i = 0; i < footer->leaf_count; i++) {
        if (has_nanos(footer->leaves[i]) && footer->leaves[i]->in_utc)
            return true;
    }
    return false;
}

enum status parquet_hide_nanos_zones(const char *path, const struct parquet_footer *footer, struct error *err)
{
    struct buffer tail = {0};

    buffer_add(&tail, footer->encoded.data, footer->encoded.size);
    for (size_t i = 0; i < footer->leaf_count; i++) {
        if (has_nanos(footer->leaves[i]))
            thrift_set_bool(tail.data + (footer->leaves[i]->utc_flag - footer->encoded.data), false);
    }
    buffer_add_le(&tail, tail.size, sizeof(uint32_t));
    buffer_add_text(&tail, PARQUET_MAGIC);
    enum status status =
        files_replace_tail(path, footer->file_bytes - (int64_t)tail.size, buffer_bytes(&tail), err);

    buffer_free(&tail);
    return status;
}
