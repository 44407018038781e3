/* What a catalog's server does, on an SQL catalog: namespaces, and tables that come, go and take clients'
 * commits. Any thread may call, and every call waits on the database. Names must be normalised.
 *
 * A client's commit goes through the code that applies Sinter's own, and is checked more: it may not change
 * the table's UUID, leave a layout that Java cannot load, or name a place that locations.h does not allow.
 * One that loses a race is applied to the newer metadata if its requirements still hold. One that adds a
 * snapshot and is sent again succeeds, and changes nothing.
 *
 * There is no lock or transaction here: each change is one conditional statement.
 * After any failure but STATUS_OUTCOME_UNKNOWN no table has changed. Clients match the first words of some
 * messages, which are therefore those of Iceberg's reference server. */
#pragma once

#include "catalog-client/catalog.h"

/* One request's use of a catalog. Results are in the arena. */
struct hosting {
    struct catalog *catalog;
    struct arena *arena;
    struct strings folders; /* in which clients may put tables; the first is where they go by default */
};

/* Namespaces */

/* STATUS_NOT_FOUND unless a row names it or one inside it. */
enum status hosting_find_namespace(struct hosting *hosting, const char *namespace,
                                   struct error *err) MUST_CHECK;
enum status hosting_create_namespace(struct hosting *hosting, const char *namespace,
                                     const struct json *properties, struct error *err) MUST_CHECK;
enum status hosting_drop_namespace(struct hosting *hosting, const char *namespace,
                                   struct error *err) MUST_CHECK;

/* Adds them to the object. */
enum status hosting_read_properties(struct hosting *hosting, const char *namespace, struct json *properties,
                                    struct error *err) MUST_CHECK;

/* Where new tables go unless the namespace has the property `location`. NULL without a warehouse.
 * Trino needs it shown as that property, but it is never stored. */
const char *hosting_default_location(struct hosting *hosting, const char *namespace);

/* Checks them all, and then changes them one by one. `removals` is a list of strings. */
enum status hosting_change_properties(struct hosting *hosting, const char *namespace,
                                      const struct json *updates, const struct json *removals,
                                      struct error *err) MUST_CHECK;

/* Tables */

/* As catalog_load(). */
enum status hosting_load(struct hosting *hosting, struct table_name name, uint64_t known,
                         struct table **table, struct error *err) MUST_CHECK;

/* Takes a CreateTableRequest. A staged table has no metadata location, and nothing of it is stored. */
enum status hosting_create(struct hosting *hosting, struct table_name name, const struct json *request,
                           bool staged, struct table **table, struct error *err) MUST_CHECK;

/* Takes a CommitTableRequest, which may create the table. */
enum status hosting_commit(struct hosting *hosting, struct table_name name, const struct json *commit,
                           struct table **table, struct error *err) MUST_CHECK;

enum status hosting_register(struct hosting *hosting, struct table_name name, const char *metadata_location,
                             bool overwrite, struct table **table, struct error *err) MUST_CHECK;
enum status hosting_rename(struct hosting *hosting, struct table_name from, struct table_name to,
                           struct error *err) MUST_CHECK;

enum status hosting_drop(struct hosting *hosting, struct table_name name, struct error *err) MUST_CHECK;

/* Drops the table if it is still at this version. */
enum status hosting_drop_version(struct hosting *hosting, struct table_name name, const struct table *table,
                                 struct error *err) MUST_CHECK;
