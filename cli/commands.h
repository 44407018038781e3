/* The commands that main.c lists. Those of client/ call a running server. */
#pragma once

#include "cli/command.h"

extern const struct flag serve_flags[];

extern const struct command serve_command, check_command;
extern const struct command tables_command, explain_command;
extern const struct command compact_command, expire_command, orphans_command, manifests_command,
    flush_command;
extern const struct command jobs_command, cancel_command;
extern const struct command pause_command, resume_command;
extern const struct command ingest_command, query_command, backup_command, ready_command;
