/* Tells the sorts of unreferenced files apart: those that lie in a table's location, and that the table does
 * not reach. Not all of them are orphans. */
#pragma once

#include "formats/iceberg/table.h"

/* Whether it is never an orphan: hidden, or a version hint. `path` is relative to the location. */
bool unreferenced_is_protected(const struct table *table, const char *path);

/* Whether it is a ".NAME.crc", which Hadoop writes beside each local file; and the URI of that file NAME. */
bool unreferenced_is_checksum(const char *uri);
const char *unreferenced_checksummed_file(struct arena *arena, const char *uri);

/* Whether it is named as the manifests are in which Flink keeps a checkpoint's files until it commits them.
 */
bool unreferenced_is_flink_manifest(const char *uri);

bool unreferenced_is_metadata(const char *uri);

/* Reads a metadata file. STATUS_UNSUPPORTED where it is another table's, or shows that this one is committed
 * to through another catalog. */
enum status unreferenced_check_metadata(const struct table *table, const struct listed_file *file,
                                        struct error *err) MUST_CHECK;
