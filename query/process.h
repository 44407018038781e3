/* A query worker, as the service sees it. One thread at a time. */
#pragma once

#include "base/error.h"
#include "base/pool.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct process {
    pid_t id; /* 0 while there is none */
    int socket;
    int statm;             /* its /proc/PID/statm, kept open */
    int64_t scratch_bytes; /* that it was started with */
    const char *folder;    /* for its scratch files; made at the start and removed at the end */
};

struct process_limits {
    int64_t memory_bytes;
    int64_t scratch_bytes;
    int64_t threads;
};

/* Starts this same binary as a worker, with none of the service's environment or open files. The worker ends
 * with the thread that started it, if not before. So it is started on a thread of `parent`, a fixed pool. */
enum status process_start(struct pool *parent, struct process *process, const struct process_limits *limits,
                          struct error *err) MUST_CHECK;

/* The resident memory that is its own. */
int64_t process_memory_bytes(const struct process *process);

/* Whether a worker that should be idle has ended. */
bool process_has_ended(const struct process *process);

/* Kills the worker, or lets it exit by itself if it `is_idle`. Does nothing if there is none. */
void process_stop(struct process *process, bool is_idle);
