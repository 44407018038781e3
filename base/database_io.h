/* Two changes to how SQLite uses the disk, for all connections. Only database.c calls.
 *
 * - A write that finds the disk full takes room from the reserve. It is repeated below SQLite, so that no
 *   transaction has to run twice.
 * - SQLite syncs the folder after it has made a journal, and ignores a failure. Here that fails the next
 *   write, and so the transaction, before the database depends on a journal that a loss of power could take
 *   away. */
#pragma once

#include <stdbool.h>

/* Call before each connection is opened. */
void database_io_install(void);

/* While this is set, this thread's writes fail on a full disk instead. */
void database_io_keep_reserve(bool keeps);

/* Whether such a sync has failed on this thread since the last call. SQLite will not repeat it. */
bool database_io_take_sync_failure(void);
