/* A query worker: a child process that runs users' SQL, one query at a time, and can be killed at any
 * instant. */
#pragma once

#include "base/memory.h"

#define WORKER_COMMAND "query-worker"
#define WORKER_LOG_FORMAT "SINTER_LOG_FORMAT" /* in its environment */

/* What a worker may take beyond its query's share. */
#define WORKER_BASE_BYTES (48 * MIB)

enum {
    WORKER_SOCKET = 3
};

/* Takes its scratch folder, and the bytes of memory and of scratch space and the threads that it may use.
 * Serves the socket until that closes, and returns the exit status. */
int worker_main(char **arguments);
