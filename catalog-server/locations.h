/* Where clients' tables may lie. Sinter reads, writes and deletes there with its own rights. */
#pragma once

#include "catalog-server/hosting.h"

/* A folder for a new table, which no name can lead out of its parent. */
enum status hosting_choose_location(struct hosting *hosting, struct table_name name, const char **location,
                                    struct error *err) MUST_CHECK;

/* STATUS_INVALID unless the URI is inside one of the hosting's folders. */
enum status hosting_check_place(const struct hosting *hosting, const char *what, const char *uri,
                                struct error *err) MUST_CHECK;

/* Checks the table's location and the properties that send its files elsewhere, as far as they differ from
 * those of `base`, which may be NULL. */
enum status hosting_check_places(const struct hosting *hosting, const struct table *base,
                                 const struct table *table, struct error *err) MUST_CHECK;

/* Checks the files that a commit names, which expiry will one day delete. They may also lie where the table
 * keeps its metadata, before the commit or after. */
enum status hosting_check_files(const struct hosting *hosting, const struct table *base,
                                const struct table *table, const struct json *commit,
                                struct error *err) MUST_CHECK;
