/* The files that go with a table that is purged. */
#pragma once

#include "formats/iceberg/reach.h"

/* Visits the files that the metadata reaches. A file may come more than once. Data and delete files are left
 * out where `gc.enabled` is false, since another table then owns them. A manifest that cannot be read is
 * logged, and its files are left out too. */
enum status purge_list_reached(const struct table *table, uri_visitor *visit, void *context,
                               struct error *err) MUST_CHECK;

/* The same, as far as it lies inside the table's location. */
enum status purge_list_files(const struct table *table, uri_visitor *visit, void *context,
                             struct error *err) MUST_CHECK;
