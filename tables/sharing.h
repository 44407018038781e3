/* Finding the other tables that may reach files which one table is about to delete.
 *
 * The registry indexes each table by its location, and by the folders outside it in which it has files. So
 * the cost follows the files and what has changed, and not the number of tables. An index only names
 * candidates: each is then loaded and read. These calls wait on catalogs and storage. */
#pragma once

#include "formats/iceberg/reach.h"
#include "tables/overlap_checks.h"

/* Small catalogs are always searched for tables and commits that no event has announced. This says what
 * happens to large ones. They are listed only so often, however many jobs there are. */
enum catch_up {
    CATCH_UP_QUICK, /* none is listed, since someone is waiting */
    CATCH_UP_USUAL, /* SQL catalogs are, whose listings show every change */
    CATCH_UP_WHOLE, /* so is the table's own catalog of any kind, and Sinter must have read all its tables */
};

/* Brings the index up to date with every change that Sinter can learn of. It fails where a table has changed
 * and cannot be read just now. */
enum status sharing_catch_up(struct registry *registry, const struct file_owner *owner, enum catch_up depth,
                             struct cancel *cancel, struct error *err) MUST_CHECK;

/* The other tables that may reach some files. It lasts as long as the arena, and borrows the owner. */
struct sharers;

struct sharers *sharers_in(struct arena *arena, struct registry *registry,
                           const struct file_owner *owner) NEVER_NULL;
void sharers_add_file(struct sharers *sharers, const char *uri);
size_t sharers_count(const struct sharers *sharers);

/* Visits every file that those tables reach now. They are known to have files nearby, so damage is a failure
 * here. STATUS_CONFLICT where one no longer has its name: it may have been renamed, so the caller must catch
 * up and look again. */
enum status sharers_visit_files(struct sharers *sharers, struct cancel *cancel, uri_visitor *visit,
                                void *context, struct error *err) MUST_CHECK;

/* Whether the file lies in the location of another known table. Waits on nothing. */
bool sharing_is_in_other_table(struct registry *registry, const struct file_owner *owner, const char *uri);
