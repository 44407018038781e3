/* Storage on the local file system. */
#include "storage/backend.h"

#include "base/clock.h"
#include "base/fault.h"
#include "base/files.h"
#include "base/reserve.h"
#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#define NS_PER_SECOND 1000000000LL
#define NS_PER_MS 1000000

const char *local_path(const char *uri)
{
    if (text_starts_with(uri, "file://localhost/"))
        uri += strlen("file://localhost");
    else if (text_starts_with(uri, "file://"))
        uri += strlen("file://");
    else if (text_starts_with(uri, "file:"))
        uri += strlen("file:");
    while (uri[0] == '/' && uri[1] == '/')
        uri++;
    return *uri == '/' ? uri : NULL;
}

static bool local_serves(const char *uri)
{
    return local_path(uri) != NULL;
}

static enum status local_read(const struct storage *storage, struct arena *arena, const char *uri,
                              int64_t max_bytes, struct bytes *content, struct error *err)
{
    (void)storage;
    return files_read(arena, local_path(uri), max_bytes, content, err);
}

static enum status local_read_start(const struct storage *storage, struct arena *arena, const char *uri,
                                    size_t size, struct bytes *content, struct error *err)
{
    void *data = arena_alloc(arena, size + 1);
    int file;

    (void)storage;
    TRY(files_open(local_path(uri), &file, &(int64_t){0}, err));
    enum status status = files_read_at(file, 0, data, size, err);

    close(file);
    *content = bytes_of(data, size);
    return status == STATUS_OK ? status : error_wrap(err, "%s", uri);
}

static enum status local_stat(const struct storage *storage, const char *uri, struct file_stamp *stamp,
                              struct error *err)
{
    struct stat info;

    (void)storage;
    if (stat(local_path(uri), &info) != 0)
        return error_from_errno(err, "cannot find %s", uri);
    /* The change time, because a repair may restore the modification time or only mend permissions. */
    *stamp = (struct file_stamp){info.st_size, info.st_ctim.tv_sec * NS_PER_SECOND + info.st_ctim.tv_nsec};
    return STATUS_OK;
}

/* Fills an open, empty file from `source`. */
typedef bool fill_function(int file, const void *source);

static bool fill_from_bytes(int file, const void *source)
{
    return files_write_all(file, *(const struct bytes *)source);
}

static bool fill_from_path(int file, const void *source)
{
    return files_send(source, file);
}

static enum status write_new_file(const char *path, fill_function *fill, const void *source, bool durable,
                                  struct error *err)
{
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);

    if (file < 0)
        return error_from_errno(err, "cannot create %s", path);
    bool written = fill(file, source) && (!durable || fsync(file) == 0);
    enum status status = written ? STATUS_OK : error_from_errno(err, "cannot write %s", path);
    if (close(file) != 0 && status == STATUS_OK)
        status = error_from_errno(err, "cannot write %s", path);
    return status;
}

/* A hard link saves a copy. But it does not take the folder's group, default ACL or security label, and it
 * brings along its own. ACLs and labels are extended attributes, so neither side may have any. */
static bool link_is_like_copy(const char *file, const char *folder)
{
    struct stat from, to;

    if (stat(file, &from) != 0 || stat(folder, &to) != 0)
        return false;
    gid_t group_of_copy = to.st_mode & S_ISGID ? to.st_gid : getegid();

    return from.st_gid == group_of_copy && listxattr(folder, NULL, 0) <= 0 && listxattr(file, NULL, 0) <= 0;
}

/* Makes the file at `uri` from bytes, or else from the scratch file `from`, and makes its name durable. */
static enum status create_file(const struct storage *storage, const char *uri, const struct bytes *content,
                               const char *from, struct error *err)
{
    struct arena arena = {0};
    const char *path = local_path(uri);
    const char *folder = files_parent(&arena, path);
    bool durable = !storage->transient;
    enum status status = durable ? files_make_folder(folder, err) : files_make_folder_unsynced(folder, err);

    reserve_note_table_file(folder, content ? (int64_t)content->size : 0);
    if (status == STATUS_OK && content)
        status = write_new_file(path, fill_from_bytes, content, durable, err);
    else if (status == STATUS_OK && link_is_like_copy(from, folder) && link(from, path) == 0)
        status = durable ? files_sync(path, err) : STATUS_OK;
    else if (status == STATUS_OK)
        status = write_new_file(path, fill_from_path, from, durable, err);
    if (status == STATUS_OK)
        status = fault_point("storage.sync", err);
    if (status == STATUS_OK && durable)
        status = files_sync(folder, err);
    arena_release(&arena);
    if (status != STATUS_OK)
        return err->status = STATUS_UNAVAILABLE;
    return STATUS_OK;
}

static enum status local_write(const struct storage *storage, const char *uri, struct bytes content,
                               struct error *err)
{
    return create_file(storage, uri, &content, NULL, err);
}

static enum status local_publish(const struct storage *storage, const struct transfer *file,
                                 struct error *err)
{
    TRY(create_file(storage, file->uri, NULL, file->path, err));
    unlink(file->path);
    return STATUS_OK;
}

/* Hadoop's local file system keeps the checksums of NAME in ".NAME.crc". One that stays does no harm, and
 * orphan removal takes it later. */
static void remove_checksum_file(const char *path)
{
    const char *name = strrchr(path, '/') + 1;
    struct arena arena = {0};

    unlink(arena_printf(&arena, "%.*s.%s.crc", (int)(name - path), path, name));
    arena_release(&arena);
}

static enum status local_remove(const struct storage *storage, const char *uri, struct error *err)
{
    (void)storage;
    if (unlink(local_path(uri)) != 0 && errno != ENOENT && errno != ENOTDIR)
        return error_from_errno(err, "cannot remove %s", uri);
    remove_checksum_file(local_path(uri));
    return STATUS_OK;
}

/* Symbolic links copy nothing, and they give the engine plain names. DuckDB would take '*' or '[' in a path
 * as a pattern. */
static enum status local_fetch(const struct storage *storage, const struct transfer *files, size_t count,
                               size_t *failed, struct error *err)
{
    (void)storage;
    for (*failed = 0; *failed < count; ++*failed) {
        const struct transfer *file = &files[*failed];

        if (access(local_path(file->uri), R_OK) != 0)
            return error_from_errno(err, "cannot open %s", file->uri);
        if (symlink(local_path(file->uri), file->path) != 0) {
            error_from_errno(err, "cannot create %s", file->path);
            return err->status = STATUS_UNAVAILABLE;
        }
    }
    return STATUS_OK;
}

static enum status local_locate(const struct storage *storage, struct arena *arena, struct transfer *files,
                                size_t count, size_t *failed, struct error *err)
{
    (void)storage, (void)arena, (void)failed, (void)err;
    for (size_t i = 0; i < count; i++)
        files[i].path = local_path(files[i].uri);
    return STATUS_OK;
}

struct walk {
    struct buffer uri; /* of the folder or file at hand */
    struct cancel *cancel;
    file_visitor *visit;
    void *context;
};

static enum status walk_folder(struct walk *walk, int parent, const char *name, int flags, struct error *err);

static enum status walk_entry(struct walk *walk, int folder, const char *name, struct error *err)
{
    struct stat info;

    TRY(cancel_check(walk->cancel, err));
    buffer_add_text(&walk->uri, name);
    if (fstatat(folder, name, &info, AT_SYMLINK_NOFOLLOW) != 0)
        return errno == ENOENT ? STATUS_OK : error_from_errno(err, "cannot find %s", buffer_text(&walk->uri));
    if (S_ISDIR(info.st_mode)) {
        buffer_add_byte(&walk->uri, '/');
        return walk_folder(walk, folder, name, O_NOFOLLOW, err);
    }
    struct listed_file file = {buffer_text(&walk->uri), info.st_size,
                               info.st_mtim.tv_sec * SECOND_MS + info.st_mtim.tv_nsec / NS_PER_MS};

    return S_ISREG(info.st_mode) ? walk->visit(walk->context, &file, err) : STATUS_OK;
}

static enum status walk_folder(struct walk *walk, int parent, const char *name, int flags, struct error *err)
{
    int file = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC | flags);
    DIR *folder = file < 0 ? NULL : fdopendir(file);
    size_t size = walk->uri.size;
    enum status status = STATUS_OK;

    if (!folder) {
        if (errno != ENOENT)
            status = error_from_errno(err, "cannot list %s", buffer_text(&walk->uri));
        if (file >= 0)
            close(file);
        return status;
    }
    while (status == STATUS_OK) {
        errno = 0;
        const struct dirent *entry = readdir(folder);

        if (!entry && errno)
            status = error_from_errno(err, "cannot list %s", buffer_text(&walk->uri));
        if (!entry)
            break;
        if (!text_equal(entry->d_name, ".") && !text_equal(entry->d_name, ".."))
            status = walk_entry(walk, file, entry->d_name, err);
        buffer_resize(&walk->uri, size);
    }
    closedir(folder);
    return status;
}

static enum status local_list(const struct storage *storage, const char *folder, file_visitor *visit,
                              void *context, struct error *err)
{
    struct walk walk = {.cancel = storage->cancel, .visit = visit, .context = context};

    buffer_add_text(&walk.uri, folder);
    enum status status = walk_folder(&walk, AT_FDCWD, local_path(folder), 0, err);
    buffer_free(&walk.uri);
    return status;
}

const struct storage_backend local_backend = {
    .serves = local_serves,
    .read = local_read,
    .read_start = local_read_start,
    .stat = local_stat,
    .write = local_write,
    .remove = local_remove,
    .list = local_list,
    .fetch = local_fetch,
    .locate = local_locate,
    .publish = local_publish,
};
