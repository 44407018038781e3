/* Encoding a schema (parquet.thrift, SchemaElement), with both its logical and its older converted types. */
#include "formats/parquet/schema.h"

#include "formats/parquet/thrift_ids.h"

static const struct {
    int logical; /* the member of the union LogicalType, or 0 */
    int converted;
} annotations[MEANS_OTHER + 1] = {
    [MEANS_TEXT] = {1, CONVERTED_UTF8},
    [MEANS_MAP] = {2, CONVERTED_MAP},
    [MEANS_LIST] = {3, CONVERTED_LIST},
    [MEANS_DECIMAL] = {5, CONVERTED_DECIMAL},
    [MEANS_DATE] = {6, CONVERTED_DATE},
    [MEANS_TIME] = {7, CONVERTED_TIME_MICROS},
    [MEANS_TIMESTAMP] = {8, CONVERTED_TIMESTAMP_MICROS},
    [MEANS_UUID] = {14, NOT_CONVERTED},
    [MEANS_FLOAT16] = {15, NOT_CONVERTED},
};

static int unit_of(const struct parquet_node *node)
{
    if (node->in_millis)
        return UNIT_MILLIS;
    return node->in_nanos ? UNIT_NANOS : UNIT_MICROS;
}

static int converted_type_of(const struct parquet_node *node)
{
    if (node->in_millis)
        return node->meaning == MEANS_TIME ? CONVERTED_TIME_MILLIS : CONVERTED_TIMESTAMP_MILLIS;
    return node->in_nanos ? NOT_CONVERTED : annotations[node->meaning].converted;
}

static void write_logical_type(struct thrift_struct *element, const struct parquet_node *node)
{
    struct thrift_struct choice = thrift_put_struct(element, ELEMENT_LOGICAL_TYPE);
    struct thrift_struct type = thrift_put_struct(&choice, annotations[node->meaning].logical);

    if (node->meaning == MEANS_DECIMAL) {
        thrift_put_int32(&type, DECIMAL_SCALE, node->scale);
        thrift_put_int32(&type, DECIMAL_PRECISION, node->precision);
    } else if (node->meaning == MEANS_TIME || node->meaning == MEANS_TIMESTAMP) {
        thrift_put_bool(&type, TIME_IS_ADJUSTED_TO_UTC, node->in_utc);
        struct thrift_struct unit = thrift_put_struct(&type, TIME_UNIT);

        thrift_write_stop(thrift_put_struct(&unit, unit_of(node)).out);
        thrift_write_stop(unit.out);
    }
    thrift_write_stop(type.out);
    thrift_write_stop(choice.out);
}

static int repetition_of(const struct parquet_node *node)
{
    if (node->repeated)
        return REPETITION_REPEATED;
    return node->optional ? REPETITION_OPTIONAL : REPETITION_REQUIRED;
}

static void write_element(struct buffer *out, const struct parquet_node *node, bool is_root)
{
    struct thrift_struct element = {out, 0};
    bool annotated = annotations[node->meaning].logical != 0;

    if (node->physical != PARQUET_GROUP)
        thrift_put_int32(&element, ELEMENT_TYPE, node->physical);
    if (node->physical == PARQUET_FIXED)
        thrift_put_int32(&element, ELEMENT_TYPE_LENGTH, node->length);
    if (!is_root)
        thrift_put_int32(&element, ELEMENT_REPETITION, repetition_of(node));
    thrift_put_bytes(&element, ELEMENT_NAME, bytes_of_text(node->name));
    if (node->physical == PARQUET_GROUP)
        thrift_put_int32(&element, ELEMENT_NUM_CHILDREN, (int64_t)node->child_count);
    if (annotated && converted_type_of(node) != NOT_CONVERTED)
        thrift_put_int32(&element, ELEMENT_CONVERTED_TYPE, converted_type_of(node));
    if (node->meaning == MEANS_DECIMAL) {
        thrift_put_int32(&element, ELEMENT_SCALE, node->scale);
        thrift_put_int32(&element, ELEMENT_PRECISION, node->precision);
    }
    if (node->field_id != PARQUET_NO_ID)
        thrift_put_int32(&element, ELEMENT_FIELD_ID, node->field_id);
    if (annotated)
        write_logical_type(&element, node);
    thrift_write_stop(out);
    for (size_t i = 0; i < node->child_count; i++)
        write_element(out, &node->children[i], false);
}

static size_t count_elements(const struct parquet_node *node)
{
    size_t count = 1;

    for (size_t i = 0; i < node->child_count; i++)
        count += count_elements(&node->children[i]);
    return count;
}

void parquet_write_schema(struct thrift_struct *footer, const struct parquet_node *root)
{
    thrift_put_list(footer, FILE_SCHEMA, WIRE_STRUCT, count_elements(root));
    write_element(footer->out, root, true);
}
