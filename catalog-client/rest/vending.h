/* The storage settings and credentials that a REST catalog hands out with a table, and their renewal.
 *
 * The storage picks the credentials with the longest matching prefix. It asks for new ones before
 * s3.session-token-expires-at-ms, and when S3 calls them expired. If the catalog answers a request for
 * credentials with 400, the table is loaded without them; see rest_call(). */
#pragma once

#include "catalog-client/rest/client.h"

/* `url` is the table's, and `result` its LoadTableResult. The storage is held by the arena, and holds the
 * client.
 */
enum status rest_table_storage(struct rest_client *client, struct arena *arena, const char *url,
                               const struct json *result, const struct storage **storage,
                               struct error *err) MUST_CHECK;

/* Whether another client of this REST catalog should ask it for the credentials of a table that Sinter has
 * just loaded, unless the properties say otherwise. Contacts nothing. */
bool rest_would_vend(struct catalog *catalog, struct arena *arena, struct table_name name);
