/* The Avro schemas with which manifests and manifest lists are written, for format versions 1 to 3. The
 * writers encode fields in the order given here. */
#pragma once

#include "formats/iceberg/partition.h"

const char *manifest_schema(struct arena *arena, int format_version, const struct partition_spec *spec);
const char *manifest_list_schema(struct arena *arena, int format_version);
