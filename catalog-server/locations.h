/* Where clients' tables may lie. Sinter reads, writes and deletes there with its own rights, so a client must
 * not be able to point it elsewhere.
 *
 * The warehouse and allowed-locations bound a table's location, the properties that move its files, a
 * registered metadata file, and the files that a commit names. Paths inside those files are not checked. */
#pragma once

#include "catalog-server/hosting.h"

/* A folder for a new table. Its name keeps the letters, digits, '-' and inner '.' of the table's, and has '_'
 * for the rest. It gets a random suffix if that changed the name, or if the folder has files already. */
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
