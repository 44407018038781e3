/* state.db: what Sinter remembers across restarts. Its format version is SQLite's user_version. Any thread
 * may call. */
#pragma once

#include "base/database.h"

/* Creates or migrates the file, which is first copied to PATH.vN for its version N. One of a newer version is
 * refused, and left as it is. */
enum status state_open(const char *path, struct database **state, struct error *err) MUST_CHECK;

/* Fails as state_open() would for the file's version, and says whether that would migrate it. */
enum status state_check_version(struct database *state, const char *path, bool *outdated,
                                struct error *err) MUST_CHECK;

enum durability {
    SURVIVES_KILL, /* a loss of power may undo the write, and then all after it too */
    SURVIVES_POWER_LOSS,
};

/* Every change goes through one of these two. */
enum status state_write(struct database *state, enum durability durability, transaction_body *body,
                        void *context, struct error *err) MUST_CHECK;
enum status state_run(struct database *state, enum durability durability, const char *sql,
                      const struct db_value *args, struct error *err) MUST_CHECK;
