#include "formats/iceberg/manifest_fields.h"

#include "formats/avro/schema.h"

struct named_id {
    const char *name;
    int id;
};

static int find(const struct named_id *table, const char *name)
{
    while (table->name && strcmp(table->name, name) != 0)
        table++;
    return table->id;
}

int manifest_field_id(const char *name)
{
    static const struct named_id table[] = {
        {"status", ID_STATUS},
        {"snapshot_id", ID_SNAPSHOT_ID},
        {"data_file", ID_DATA_FILE},
        {"sequence_number", ID_SEQUENCE_NUMBER},
        {"data_sequence_number", ID_SEQUENCE_NUMBER},
        {"file_sequence_number", ID_FILE_SEQUENCE_NUMBER},
        {"file_path", ID_FILE_PATH},
        {"file_format", ID_FILE_FORMAT},
        {"partition", ID_PARTITION},
        {"record_count", ID_RECORD_COUNT},
        {"file_size_in_bytes", ID_FILE_SIZE},
        {"block_size_in_bytes", ID_BLOCK_SIZE},
        {"file_ordinal", ID_FILE_ORDINAL},
        {"sort_columns", ID_SORT_COLUMNS},
        {"column_sizes", ID_COLUMN_SIZES},
        {"value_counts", ID_VALUE_COUNTS},
        {"null_value_counts", ID_NULL_VALUE_COUNTS},
        {"distinct_counts", ID_DISTINCT_COUNTS},
        {"lower_bounds", ID_LOWER_BOUNDS},
        {"upper_bounds", ID_UPPER_BOUNDS},
        {"key_metadata", ID_KEY_METADATA},
        {"split_offsets", ID_SPLIT_OFFSETS},
        {"content", ID_CONTENT},
        {"equality_ids", ID_EQUALITY_IDS},
        {"nan_value_counts", ID_NAN_VALUE_COUNTS},
        {"sort_order_id", ID_SORT_ORDER_ID},
        {"spec_id", ID_SPEC_ID},
        {"first_row_id", ID_FIRST_ROW_ID},
        {"content_offset", ID_CONTENT_OFFSET},
        {"content_size_in_bytes", ID_CONTENT_SIZE},
        {"referenced_data_file", ID_REFERENCED_DATA_FILE},
        {NULL, AVRO_NO_ID},
    };

    return find(table, name);
}

int manifest_list_field_id(const char *name)
{
    static const struct named_id table[] = {
        {"manifest_path", ID_MANIFEST_PATH},
        {"manifest_length", ID_MANIFEST_LENGTH},
        {"partition_spec_id", ID_MANIFEST_SPEC_ID},
        {"added_snapshot_id", ID_ADDED_SNAPSHOT_ID},
        {"added_files_count", ID_ADDED_FILES},
        {"added_data_files_count", ID_ADDED_FILES},
        {"existing_files_count", ID_EXISTING_FILES},
        {"existing_data_files_count", ID_EXISTING_FILES},
        {"deleted_files_count", ID_DELETED_FILES},
        {"deleted_data_files_count", ID_DELETED_FILES},
        {"partitions", ID_PARTITIONS},
        {"contains_null", ID_CONTAINS_NULL},
        {"lower_bound", ID_LOWER_BOUND},
        {"upper_bound", ID_UPPER_BOUND},
        {"added_rows_count", ID_ADDED_ROWS},
        {"existing_rows_count", ID_EXISTING_ROWS},
        {"deleted_rows_count", ID_DELETED_ROWS},
        {"sequence_number", ID_MANIFEST_SEQUENCE_NUMBER},
        {"min_sequence_number", ID_MIN_SEQUENCE_NUMBER},
        {"content", ID_MANIFEST_CONTENT},
        {"contains_nan", ID_CONTAINS_NAN},
        {"key_metadata", ID_MANIFEST_KEY_METADATA},
        {"first_row_id", ID_MANIFEST_FIRST_ROW_ID},
        {NULL, AVRO_NO_ID},
    };

    return find(table, name);
}
