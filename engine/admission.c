#include "engine/admission.h"

#include "base/units.h"
#include "engine/batches/arrange.h"
#include "engine/batches/row_memory.h"
#include "engine/duckdb/duck_memory.h"

/* A batch within all of these fits even the smallest memory limit, so it needs no closer look. */
enum {
    FEW_FIELDS = 48,
    FEW_BYTES = 64 * KIB,
    FEW_PARTITIONS = 128,
};

struct admission {
    struct arena arena;
    const struct configured_table *configured;
    const struct wal_part *part;
    struct batch_column batch;
    bool is_loaded;
};

static bool is_small(const struct table *table, const struct wal_part *part, size_t built_bytes)
{
    bool has_few_partitions =
        table_default_spec(table)->field_count == 0 || part->row_count <= FEW_PARTITIONS;

    return table->schema->all_count <= FEW_FIELDS && built_bytes <= FEW_BYTES && has_few_partitions;
}

static enum status load(struct admission *admission, struct error *err)
{
    if (!admission->is_loaded)
        TRY(batch_load(&admission->batch, admission->part->data.data, err));
    admission->is_loaded = true;
    return STATUS_OK;
}

/* The batch's data is loaded only if its rows could have too many partitions, which the directory cannot rule
 * out. */
static enum status check_flush(struct admission *admission, struct error *err)
{
    const struct table *table = admission->configured->table;
    struct sort_order order;
    struct row_memory memory;

    TRY(sort_order_read(&admission->arena, table, &order, err));
    TRY(row_memory_begin(&admission->arena, admission->configured, &order, &memory, err));
    row_memory_add(&memory, &admission->batch);
    TRY(row_memory_check(&memory, err));
    struct partition_budget budget = {.bytes_each = memory.file_bytes,
                                      .max_bytes = row_memory_limit() - row_memory_bytes(&memory)};

    if (memory.partition_bytes <= budget.max_bytes)
        return STATUS_OK;
    TRY(load(admission, err));
    return arrange_check_partitions(table, &admission->batch, &budget, err);
}

/* What one set of DuckDB's vectors may take. A quarter of its memory is left for the values' own bytes. */
static int64_t max_vector_bytes(void)
{
    return MIN(duck_query_limit() / DUCK_SCAN_COPIES, duck_rewrite_limit() / DUCK_REWRITE_COPIES) / 4 * 3;
}

static enum status check_width(const struct schema *schema, struct error *err)
{
    if (duck_row_vector_bytes(schema) <= max_vector_bytes())
        return STATUS_OK;
    return error_set(
        err, STATUS_UNSUPPORTED,
        "the table has %zu columns, and there is memory to query and compact about %lld of their kind; raise "
        "memory-limit",
        schema->all_count,
        (long long)((int64_t)schema->all_count * max_vector_bytes() / duck_row_vector_bytes(schema)));
}

static enum status check_elements(struct admission *admission, struct error *err)
{
    const struct batch_column *batch = &admission->batch;
    /* Elements may also use the quarter that max_vector_bytes() leaves for values. */
    int64_t free_bytes =
        max_vector_bytes() / 3 * 4 - duck_row_vector_bytes(admission->configured->table->schema);
    /* A vector of elements grows by doubling. */
    int64_t room = free_bytes / 2;

    if (duck_element_bytes(batch) <= room)
        return STATUS_OK;
    TRY(load(admission, err));
    for (size_t first = 0; first < batch->count; first += DUCK_VECTOR_ROWS) {
        int64_t bytes = duck_element_bytes_within(batch, first, MIN(first + DUCK_VECTOR_ROWS, batch->count));

        if (bytes > room)
            return error_set(err, STATUS_OVERLOADED,
                             "the rows' lists and maps are so long that a query would hold %s of their "
                             "elements at once, and it has room for %s",
                             units_size(bytes).text, units_size(room).text);
    }
    return STATUS_OK;
}

static enum status check(struct admission *admission, struct error *err)
{
    TRY(check_width(admission->configured->table->schema, err));
    TRY(batch_parse(&admission->arena, admission->part->directory, &admission->batch, err));
    TRY(check_flush(admission, err));
    return check_elements(admission, err);
}

enum status admission_check(const struct configured_table *configured, const struct wal_part *part,
                            size_t built_bytes, struct error *err)
{
    if (is_small(configured->table, part, built_bytes))
        return STATUS_OK;
    struct admission admission = {.configured = configured, .part = part};
    enum status status = check(&admission, err);

    arena_release(&admission.arena);
    return status;
}
