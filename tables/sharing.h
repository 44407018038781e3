/* Finding the other tables that may reach files which one table is about to delete. These calls wait on
 * catalogs and storage.
 *
 * A table's imports are the folders outside its location in which it has files. At most 16 are kept; beyond
 * that, a folder further up stands for several. The registry indexes each table by its location and by its
 * imports, so the cost follows the files and what has changed, and not the number of tables. The indexes only
 * name candidates: each is then loaded and read. So tables that share one `write.data.path` read each other
 * at each expiry, unless they use object-storage paths.
 *
 * Each table is in one of two states:
 *
 *   examined     The index has the imports of every snapshot of its newest known version.
 *   unexamined   It has snapshots that nothing has read, a newer version is known of, or it is being
 *                refreshed.
 *
 * An evaluation that scans the current snapshot notes its imports at no cost. Other snapshots stay unread
 * until the first job that deletes, which refreshes all unexamined tables. From then on each refresh of an
 * examined table reads its new manifests at once.
 *
 * The registry's lock guards the indexes and the states, and is released for every load and listing. */
#pragma once

#include "formats/iceberg/reach.h"
#include "tables/overlap_checks.h"

/* Small catalogs are always searched for tables and commits that no event has announced: an SQL catalog of up
 * to 1,000 tables is listed, and a REST catalog of up to 100 is listed and has each table checked. This says
 * what happens to larger ones. However many jobs there are, such a listing is good for 1 s per 10,000 tables.
 */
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
