/* The files that commands read and write. "-" is standard input or output. Everything lasts as long as the
 * arena. */
#pragma once

#include "base/http_client.h"

/* Maps a file of any size. A pipe is first read to its end, into a temporary file. */
enum status input_read(struct arena *arena, const char *path, struct bytes *content,
                       struct error *err) MUST_CHECK;

/* Takes a reply, so that nothing shows until all of it has come. */
struct download {
    struct file_part part;
    const char *path;    /* NULL for standard output */
    const char *partial; /* the file's name until it is kept */
    bool replaces;
};

/* A secret file is readable by its owner only, and never replaces another. Any other replaces an existing
 * file and keeps its permissions. A failure or an interrupt leaves nothing behind. */
enum status download_begin(struct arena *arena, const char *path, bool is_secret, struct download **out,
                           struct error *err) MUST_CHECK;
enum status download_map(struct arena *arena, const struct download *download, struct bytes *content,
                         struct error *err) MUST_CHECK;

/* Puts the file in its place, durably, or writes it to standard output as it is. */
enum status download_keep(struct arena *arena, struct download *download, struct error *err) MUST_CHECK;
