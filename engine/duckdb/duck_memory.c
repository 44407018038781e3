#include "engine/duckdb/duck_memory.h"

#include "base/budget.h"
#include "engine/duckdb/duck.h"

enum {
    REFERENCE_BYTES = 16, /* to a string's bytes or a list's elements */
    RESULT_COPIES = 6,    /* of a value, on its way from a page to a client */
    LEVEL_BYTES = 3,      /* a value's levels and validity */
};

static bool is_repeated(const struct type *type)
{
    return type->kind == TYPE_LIST || type->kind == TYPE_MAP;
}

static int64_t slot_bytes(const struct type *type)
{
    return is_repeated(type) || value_form(type) == FORM_BYTES ? REFERENCE_BYTES : (int64_t)batch_width(type);
}

static int64_t members_bytes(const struct type *type)
{
    int64_t bytes = 0;

    for (size_t i = 0; i < type->field_count; i++)
        bytes += duck_vector_bytes(&type->fields[i]);
    return bytes;
}

int64_t duck_vector_bytes(const struct field *field)
{
    int64_t own_bytes = DUCK_VECTOR_ROWS * (slot_bytes(&field->type) + LEVEL_BYTES);

    /* The reader keeps a second set for the elements that it has read ahead. */
    return own_bytes + members_bytes(&field->type) * (is_repeated(&field->type) && !field->repeated ? 2 : 1);
}

int64_t duck_row_vector_bytes(const struct schema *schema)
{
    return members_bytes(&schema->root);
}

/* Without `ends_loaded`, nothing tells where each list ends, so the range must be the whole column. */
static int64_t element_bytes(const struct batch_column *column, size_t first, size_t end, bool in_list,
                             bool ends_loaded)
{
    int64_t bytes = in_list ? (int64_t)(end - first) * (slot_bytes(&column->type) + LEVEL_BYTES) : 0;

    if (is_repeated(&column->type)) {
        first = ends_loaded ? batch_start(column, first) : 0;
        end = ends_loaded ? batch_start(column, end) : column->children->count;
        in_list = true;
    }
    for (size_t i = 0; i < column->child_count; i++)
        bytes += element_bytes(&column->children[i], first, end, in_list, ends_loaded);
    return bytes;
}

int64_t duck_element_bytes(const struct batch_column *batch)
{
    return element_bytes(batch, 0, batch->count, false, false);
}

int64_t duck_element_bytes_within(const struct batch_column *batch, size_t first, size_t end)
{
    return element_bytes(batch, first, end, false, true);
}

static int64_t limit_within(int64_t bytes)
{
    return MAX((int64_t)((double)bytes * DUCKDB_MEMORY_SHARE), MIN_DUCKDB_BYTES);
}

int64_t duck_query_limit(void)
{
    return limit_within(budget_share(BUDGET_QUERIES) / 2);
}

int64_t duck_rewrite_limit(void)
{
    return limit_within(budget_share(BUDGET_JOBS));
}

int64_t duck_reading_limit(void)
{
    return budget_share(BUDGET_QUERIES) / 2 / RESULT_COPIES;
}

const char *duck_chunk_joining_sql(bool has_long_rows)
{
    return has_long_rows ? "SET enable_caching_operators = false" : "RESET enable_caching_operators";
}
