/* Finds out which inputs have made a rewrite fail. A rewrite stops at the first bad file, and cannot always
 * tell which one that was. So each input of the group is read again by itself, which finds all the bad ones
 * at once, and the caller can rewrite the group without them. */
#pragma once

#include "engine/engine.h"

/* Adds the bad files of the task's group to the list, in `arena`. A failure of the storage or of the scratch
 * folder is no file's fault, and is returned as the status. */
enum status input_check_group(struct engine *engine, struct arena *arena, const struct rewrite_task *task,
                              struct bad_files *found, struct error *err) MUST_CHECK;

/* Adds the group's input with that path, for a fault that shows only in the rewrite as a whole. */
void input_blame(struct arena *arena, const struct group *group, struct bad_file file,
                 struct bad_files *found);

/* The message of a failure that is blamed on a file, without the path at its start. */
const char *input_cause(struct arena *arena, const char *path, const char *message) NEVER_NULL;
