#include "base/database_io.h"

#include "base/files.h"
#include "base/reserve.h"

#include <errno.h>
#include <pthread.h>
#include <sqlite3.h>
#include <unistd.h>

static int (*open_folder_of)(const char *path, int *folder);
static _Thread_local bool sync_has_failed;
static _Thread_local bool keeps_reserve;

static ssize_t write_at(int file, const void *data, size_t size, off_t offset)
{
    for (;;) {
        ssize_t done = pwrite(file, data, size, offset);
        int code = errno;

        if (done >= 0 || !files_is_full(code) || keeps_reserve || !reserve_spend_on(file)) {
            errno = code;
            return done;
        }
    }
}

/* Fails once only, since the rollback may have to write. */
static _Thread_local bool fails_next_write;

static ssize_t checked_write_at(int file, const void *data, size_t size, off_t offset)
{
    if (!fails_next_write)
        return write_at(file, data, size, offset);
    fails_next_write = false;
    errno = EIO;
    return -1;
}

/* SQLite opens a folder only to sync it, and skips that if it cannot. After removing a file it checks the
 * sync itself. */
static int sync_folder_of(const char *path, int *folder)
{
    int result = open_folder_of(path, folder);

    if (result != SQLITE_OK || access(path, F_OK) != 0)
        return result;
    if (fsync(*folder) != 0)
        sync_has_failed = fails_next_write = true;
    close(*folder);
    *folder = -1;
    return SQLITE_CANTOPEN;
}

static void install(void)
{
    /* Which of these SQLite uses depends on how it was built. */
    static const char *const write_calls[] = {"pwrite", "pwrite64"};
    sqlite3_vfs *vfs = sqlite3_vfs_find(NULL);

    if (vfs->iVersion < 3 || !vfs->xSetSystemCall)
        return;
    for (size_t i = 0; i < COUNT_OF(write_calls); i++)
        vfs->xSetSystemCall(vfs, write_calls[i], (sqlite3_syscall_ptr)checked_write_at);
    open_folder_of = (int (*)(const char *, int *))vfs->xGetSystemCall(vfs, "openDirectory");
    if (open_folder_of)
        vfs->xSetSystemCall(vfs, "openDirectory", (sqlite3_syscall_ptr)sync_folder_of);
}

void database_io_install(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, install);
}

void database_io_keep_reserve(bool keeps)
{
    keeps_reserve = keeps;
}

bool database_io_take_sync_failure(void)
{
    bool failed = sync_has_failed;

    sync_has_failed = fails_next_write = false;
    return failed;
}
