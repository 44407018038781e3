/* Listing, loading and committing tables, whatever the kind of catalog. Any thread may call.
 *
 * STATUS_NOT_FOUND always means that the catalog has no such table; a table whose metadata file is missing is
 * STATUS_CORRUPT. */
#pragma once

#include "catalog-client/table_name.h"
#include "formats/iceberg/table.h"

struct catalog_entry {
    struct table_name name;
    uint64_t version; /* NO_VERSION where a listing does not tell */
};

struct catalog_page {
    struct catalog_entry *entries;
    size_t count;
    /* Of a listing of all namespaces: those whose tables or inner namespaces may be missing from it. */
    struct strings unlisted;
    const char *failure; /* why the first of them could not be listed; NULL if there is none */
};

struct catalog;

/* Checks the properties, which are those of .pyiceberg.yaml, and contacts nothing. With `create` the
 * catalog's database is opened at once, and made if it is missing. */
enum status catalog_open(const char *name, const struct json *properties, bool create, struct catalog **out,
                         struct error *err) MUST_CHECK;
void catalog_close(struct catalog *catalog);

/* The storage that the catalog's own properties give. It lasts as long as the catalog. */
const struct storage *catalog_storage(const struct catalog *catalog);

/* The one spelling of all that name the same table in this catalog. The result may borrow from `name`. */
struct table_name catalog_normalize(const struct catalog *catalog, struct arena *arena,
                                    struct table_name name);

/* Whether the last call could not reach the catalog, or found it unable to serve. Contacts nothing. */
bool catalog_is_down(struct catalog *catalog);

/* The cheapest call, to bring catalog_is_down() up to date. */
enum status catalog_probe(struct catalog *catalog, struct error *err) MUST_CHECK;

/* Asks whether the table exists, and reads no file. */
enum status catalog_check(struct catalog *catalog, struct table_name name, struct error *err) MUST_CHECK;

/* Loads the table into the arena, unless its version is still `known`: then *table is NULL. */
enum status catalog_load(struct catalog *catalog, struct arena *arena, struct table_name name, uint64_t known,
                         struct table **table, struct error *err) MUST_CHECK;

/* Sends requirements and updates. `base` is the metadata that they were made from, and may be stale.
 * After any failure but STATUS_OUTCOME_UNKNOWN, this call has changed nothing. A cancel token in the base's
 * storage does not break it off. */
enum status catalog_commit(struct catalog *catalog, struct table_name name, const struct table *base,
                           const struct json *commit, struct error *err) MUST_CHECK;

/* STATUS_UNSUPPORTED where the catalog leaves snapshots or branches out of a table that it has loaded. What
 * only those reach would look unused. It may read the table's metadata file. */
enum status catalog_check_shows_all(struct catalog *catalog, const struct table *table,
                                    struct error *err) MUST_CHECK;

/* Whether commits go through commit_apply() in this process, and so may use commit_assert_version(). */
bool catalog_applies_commits_here(const struct catalog *catalog);

/* Whether Sinter can be this catalog's server, through catalog-server/hosting.h. Requests for any other
 * catalog can only be forwarded. */
bool hosting_serves(const struct catalog *catalog);

/* Every namespace at every depth, in order. */
enum status catalog_list_namespaces(struct catalog *catalog, struct arena *arena, struct strings *namespaces,
                                    struct error *err) MUST_CHECK;

/* Up to `limit` tables of a namespace, or of all for NULL. `after` is the last name of the page before, or
 * NULL. A catalog that cannot start a listing at a name gives all the rest, however many. A listing of all
 * succeeds though some namespaces fail, so see the page's `failure` before relying on it to be whole. */
enum status catalog_list_tables(struct catalog *catalog, struct arena *arena, const char *namespace,
                                const struct table_name *after, size_t limit, struct catalog_page *page,
                                struct error *err) MUST_CHECK;
