/* `sinter backup` downloads the archive that service/api/backup.c makes. That takes state.db, the log and
 * catalog.db in this order, each at one instant, and gives the reasons. */
#include "cli/commands.h"

#include "base/text.h"
#include "base/units.h"
#include "cli/client/calls.h"
#include "cli/client/local_files.h"
#include "cli/screen.h"

#include <unistd.h>

#define ARCHIVE_TYPE "application/x-tar"

static enum status back_up(struct invocation *invocation, struct error *err)
{
    struct arena *arena = &invocation->arena;
    const char *path = operand_at(invocation, 0);
    struct json *summary = json_new_object(arena);
    struct download *download;
    struct http_reply reply;

    if (text_equal(path, "-") && isatty(STDOUT_FILENO))
        return blame_usage(invocation,
                           error_set(err, STATUS_INVALID, "an archive is not for a terminal; name a FILE"));
    TRY(download_begin(arena, path, true, &download, err));
    TRY(call_send(invocation, arena, &(struct call){"POST", API "/backup", .reply_file = &download->part},
                  &reply, err));
    if (!text_equal(http_header(&reply.headers, "Content-Type"), ARCHIVE_TYPE))
        return error_set(err, STATUS_CORRUPT, "the server has sent no archive; check SINTER_URL");
    TRY(download_keep(arena, download, err));
    if (!download->path)
        return STATUS_OK;
    json_put_text(summary, "path", path);
    json_put_int64(summary, "bytes", reply.file_bytes);
    if (flag_is_on(invocation, "json"))
        print_reply(summary);
    else
        screen_line(stdout, "Wrote %s to %s.", units_size(reply.file_bytes).text, path);
    return STATUS_OK;
}

const struct command backup_command = {
    .name = "backup",
    .operands = "FILE",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "save the running server's state in a tar archive",
    .details = "It has state.db with its secrets, the unflushed rows and the embedded catalog, and no\n"
               "table's files. FILE must be new, or - for standard output. To restore, unpack it in an\n"
               "empty data directory.",
    .flags = FLAG_LISTS(server_flags),
    .run = back_up,
};
