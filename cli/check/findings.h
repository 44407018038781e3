/* What `sinter check` has found. Each finding is printed at once, unless the output is JSON. */
#pragma once

#include "cli/config.h"

struct findings {
    struct json *items; /* NULL unless the output is JSON */
    int warnings, failures;
};

/* `topic` names what was checked, such as "listen" or "catalog prod". */
void finding_ok(struct findings *findings, const char *topic, const char *format, ...) PRINTF_LIKE(3);

/* `fix` may be NULL where the message says what to do. */
void finding_warn(struct findings *findings, const char *topic, const char *message, const char *fix);
void finding_fail(struct findings *findings, const char *topic, const char *message, const char *fix);

/* The checks of places.c. None leaves a file or a folder behind. */

/* Whether this user can write in a local folder, or create it. */
enum status check_folder(struct arena *arena, const char *folder, struct error *err) MUST_CHECK;

/* Whether this user can also read and write each file in it, should it exist. */
enum status check_files_in(struct arena *arena, const char *folder, struct error *err) MUST_CHECK;

/* Whether this user can run a program, given by its path or by a name on PATH. */
enum status check_program(struct arena *arena, const char *program, struct error *err) MUST_CHECK;

/* Lists a remote folder, and writes, reads and removes a small file in it. With `exclusive`, the service must
 * also refuse to create that file twice. */
enum status check_bucket(struct arena *arena, const struct storage *storage, const char *folder,
                         bool exclusive, struct error *err) MUST_CHECK;

/* catalogs.c */
void check_catalog(struct findings *findings, const struct catalog_view *view);
