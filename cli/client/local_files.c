#include "cli/client/local_files.h"

#include "base/files.h"
#include "base/random.h"
#include "base/text.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define CHUNK_BYTES (256 * KIB)

static void close_stream(void *stream)
{
    fclose(stream);
}

/* Unlike tmpfile(), this heeds TMPDIR. */
static enum status open_temporary(struct arena *arena, FILE **stream, struct error *err)
{
    const char *variable = getenv("TMPDIR"), *folder = variable && *variable ? variable : P_tmpdir;
    char *path = arena_printf(arena, "%s/sinter-XXXXXX", folder);
    int file = mkostemp(path, O_CLOEXEC);

    if (file < 0)
        return error_from_errno(err, "cannot create a file in %s", folder);
    unlink(path);
    if (!(*stream = fdopen(file, "w+")))
        abort();
    arena_defer(arena, close_stream, *stream);
    return STATUS_OK;
}

static void unmap(void *object)
{
    const struct bytes *mapping = object;

    munmap((void *)mapping->data, mapping->size);
}

static enum status map_file(struct arena *arena, int file, struct bytes *content, struct error *err)
{
    struct bytes *mapping = ARENA_NEW(arena, struct bytes);
    struct stat info;

    *content = bytes_of("", 0);
    if (fstat(file, &info) != 0)
        return error_from_errno(err, "cannot read");
    if (info.st_size == 0)
        return STATUS_OK;
    const void *data = mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, file, 0);

    if (data == MAP_FAILED)
        return error_from_errno(err, "cannot read");
    *content = *mapping = bytes_of(data, (size_t)info.st_size);
    arena_defer(arena, unmap, mapping);
    return STATUS_OK;
}

static enum status read_stream(struct arena *arena, FILE *in, struct bytes *content, struct error *err)
{
    uint8_t *chunk = arena_alloc(arena, CHUNK_BYTES);
    struct stat info;
    FILE *copy = NULL;

    /* A file under /proc has content and no size, and standard input may have been read from already. */
    bool can_be_mapped =
        fstat(fileno(in), &info) == 0 && S_ISREG(info.st_mode) && info.st_size > 0 && ftello(in) == 0;

    if (can_be_mapped)
        return map_file(arena, fileno(in), content, err);
    TRY(open_temporary(arena, &copy, err));
    for (size_t size; (size = fread(chunk, 1, CHUNK_BYTES, in)) > 0;) {
        if (fwrite(chunk, 1, size, copy) != size || fflush(copy) != 0)
            return error_from_errno(err, "cannot keep a copy in TMPDIR");
    }
    if (ferror(in))
        return error_from_errno(err, "cannot read");
    return map_file(arena, fileno(copy), content, err);
}

enum status input_read(struct arena *arena, const char *path, struct bytes *content, struct error *err)
{
    FILE *in = text_equal(path, "-") ? stdin : fopen(path, "re");

    if (!in)
        return error_from_errno(err, "cannot open %s", path);
    if (in != stdin)
        arena_defer(arena, close_stream, in);
    TRY_IN(read_stream(arena, in, content, err), "%s", in == stdin ? "standard input" : path);
    return STATUS_OK;
}

static const char *_Atomic unfinished; /* for the signal handler; a command has one download */

static void remove_unfinished(int number)
{
    const char *path = unfinished;

    if (path)
        unlink(path);
    raise(number);
}

static void remove_when_interrupted(const char *path)
{
    static const int numbers[] = {SIGHUP, SIGINT, SIGTERM};
    struct sigaction action = {.sa_handler = remove_unfinished, .sa_flags = (int)SA_RESETHAND}, before;

    unfinished = path;
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        /* What nohup ignores stays ignored. */
        if (sigaction(numbers[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(numbers[i], &action, NULL);
    }
}

static void end_download(void *object)
{
    const struct download *download = object;

    close(download->part.file);
    if (download->partial)
        unlink(download->partial);
    unfinished = NULL;
}

static enum status refuse_existing(const char *path, struct error *err)
{
    return error_set(err, STATUS_CONFLICT, "%s exists; choose another name, or remove it", path);
}

enum status download_begin(struct arena *arena, const char *path, bool is_secret, struct download **out,
                           struct error *err)
{
    struct download *download = *out = ARENA_NEW(arena, struct download);
    struct stat info;
    FILE *stream = NULL;

    *download = (struct download){.part.size = INT64_MAX, .replaces = !is_secret};
    if (text_equal(path, "-")) {
        TRY(open_temporary(arena, &stream, err));
        download->part.file = fileno(stream);
        return STATUS_OK;
    }
    bool exists = lstat(path, &info) == 0;

    /* A rename would replace a device or a link, and not write to it. */
    if (exists && !S_ISREG(info.st_mode))
        return error_set(err, STATUS_CONFLICT, "%s is not a plain file; name one, or - for standard output",
                         path);
    if (exists && is_secret)
        return refuse_existing(path, err);
    download->path = path;
    download->partial = arena_printf(arena, "%s.%.8s.partial", path, random_uuid().text);
    download->part.file =
        open(download->partial, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, is_secret || exists ? 0600 : 0666);
    if (download->part.file < 0)
        return error_from_errno(err, "cannot create %s", path);
    arena_defer(arena, end_download, download);
    remove_when_interrupted(download->partial);
    if (exists && fchmod(download->part.file, info.st_mode & ACCESSPERMS) != 0)
        return error_from_errno(err, "cannot keep the permissions of %s", path);
    return STATUS_OK;
}

enum status download_map(struct arena *arena, const struct download *download, struct bytes *content,
                         struct error *err)
{
    TRY_IN(map_file(arena, download->part.file, content, err), "the reply");
    return STATUS_OK;
}

enum status download_keep(struct arena *arena, struct download *download, struct error *err)
{
    struct bytes content;

    if (!download->path) {
        TRY(download_map(arena, download, &content, err));
        fwrite(content.data, 1, content.size, stdout);
        return STATUS_OK;
    }
    if (fsync(download->part.file) != 0)
        return error_from_errno(err, "cannot write %s", download->path);
    if (!download->replaces && access(download->path, F_OK) == 0)
        return refuse_existing(download->path, err);
    if (rename(download->partial, download->path) != 0)
        return error_from_errno(err, "cannot create %s", download->path);
    download->partial = NULL;
    return files_sync(files_parent(arena, download->path), err);
}
