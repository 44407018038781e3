/* Tries folders, programs and buckets. */
#include "cli/check/findings.h"

#include "base/files.h"
#include "base/random.h"
#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* It writes nothing: a folder that root had made would lock the service out. */
enum status check_folder(struct arena *arena, const char *folder, struct error *err)
{
    const char *parent = files_parent(arena, folder);
    struct stat facts;

    if (stat(folder, &facts) != 0) {
        if (errno == ENOENT && !text_equal(parent, folder))
            return check_folder(arena, parent, err);
        return error_from_errno(err, "cannot use %s", folder);
    }
    if (!S_ISDIR(facts.st_mode))
        return error_set(err, STATUS_UNAVAILABLE, "%s is not a folder", folder);
    if (faccessat(AT_FDCWD, folder, W_OK | X_OK, AT_EACCESS) != 0)
        return error_from_errno(err, "cannot write in %s", folder);
    return STATUS_OK;
}

enum status check_files_in(struct arena *arena, const char *folder, struct error *err)
{
    TRY(check_folder(arena, folder, err));
    DIR *listing = opendir(folder);
    enum status status = STATUS_OK;

    if (!listing)
        return errno == ENOENT ? STATUS_OK : error_from_errno(err, "cannot list %s", folder);
    for (const struct dirent *entry; status == STATUS_OK && (entry = readdir(listing));) {
        struct stat facts;
        bool is_file = fstatat(dirfd(listing), entry->d_name, &facts, 0) == 0 && S_ISREG(facts.st_mode);

        /* A running server may remove a file meanwhile. */
        if (is_file && faccessat(dirfd(listing), entry->d_name, R_OK | W_OK, AT_EACCESS) != 0 &&
            errno != ENOENT)
            status = error_from_errno(err, "cannot use %s/%s", folder, entry->d_name);
    }
    closedir(listing);
    return status;
}

static bool can_run(const char *path)
{
    struct stat facts;

    return stat(path, &facts) == 0 && S_ISREG(facts.st_mode) &&
           faccessat(AT_FDCWD, path, X_OK, AT_EACCESS) == 0;
}

enum status check_program(struct arena *arena, const char *program, struct error *err)
{
    const char *variable = getenv("PATH");
    char *rest = arena_strdup(arena, variable ? variable : "/bin:/usr/bin");

    if (strchr(program, '/')) {
        if (can_run(program))
            return STATUS_OK;
        return error_set(err, STATUS_NOT_FOUND, "%s is missing, or cannot be run", program);
    }
    for (const char *folder; (folder = strsep(&rest, ":"));) {
        if (can_run(arena_printf(arena, "%s/%s", *folder ? folder : ".", program)))
            return STATUS_OK;
    }
    return error_set(err, STATUS_NOT_FOUND, "%s is not on PATH", program);
}

static enum status ignore_file(void *context, const struct listed_file *file, struct error *err)
{
    (void)context, (void)file, (void)err;
    return STATUS_OK;
}

static enum status use_probe(struct arena *arena, const struct storage *storage, const char *uri,
                             bool exclusive, struct error *err)
{
    struct bytes content;

    TRY(storage_read(storage, arena, uri, KIB, &content, err));
    if (!exclusive)
        return STATUS_OK;
    enum status status = storage_create_if_absent(storage, uri, content, err);

    if (status == STATUS_OK)
        return error_set(err, STATUS_UNSUPPORTED, "the service ignores If-None-Match, which the log needs");
    return status == STATUS_CONFLICT ? STATUS_OK : status;
}

/* Readers and orphan removal pass over a name that begins with an underscore. */
enum status check_bucket(struct arena *arena, const struct storage *storage, const char *folder,
                         bool exclusive, struct error *err)
{
    const char *uri = arena_printf(arena, "%s%s_sinter-check-%s", folder,
                                   text_ends_with(folder, "/") ? "" : "/", random_uuid().text);
    struct error removal;
    enum status status = storage_list(storage, arena_printf(arena, "%s/", uri), ignore_file, NULL, err);

    /* A table can do without listings where the service has none. The log cannot. */
    if (status != STATUS_UNSUPPORTED || exclusive)
        TRY(status);
    TRY(storage_write(storage, NULL, uri, bytes_of_text("written by sinter check\n"), err));
    status = use_probe(arena, storage, uri, exclusive, err);

    if (storage_remove(storage, uri, &removal) == STATUS_OK)
        return status;
    return error_set_cause(err, removal.status, removal.cause, "%s is left behind: %s", uri, removal.message);
}
