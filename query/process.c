#include "query/process.h"

#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "query/worker.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* What the binary needs to start, and no secret. */
static const char *const kept_variables[] = {"LD_LIBRARY_PATH", "ASAN_OPTIONS", "TSAN_OPTIONS",
                                             "UBSAN_OPTIONS"};

static int spawn(struct arena *arena, struct process *process, const struct process_limits *limits,
                 int socket)
{
    char *environment[COUNT_OF(kept_variables) + 2] = {0}; /* also the log's format, and a final NULL */
    char **next = environment;
    char *arguments[] = {
        "sinter",
        WORKER_COMMAND,
        arena_strdup(arena, process->folder),
        arena_printf(arena, "%lld", (long long)limits->memory_bytes),
        arena_printf(arena, "%lld", (long long)limits->scratch_bytes),
        arena_printf(arena, "%lld", (long long)limits->threads),
        NULL,
    };
    posix_spawn_file_actions_t actions;

    for (size_t i = 0; i < COUNT_OF(kept_variables); i++) {
        const char *value = getenv(kept_variables[i]);

        if (value)
            *next++ = arena_printf(arena, "%s=%s", kept_variables[i], value);
    }
    *next = arena_printf(arena, WORKER_LOG_FORMAT "=%s", log_format_name());
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, socket, WORKER_SOCKET);
    posix_spawn_file_actions_addclosefrom_np(&actions, WORKER_SOCKET + 1);
    /* This path leads to the running binary even after an upgrade has replaced the file. */
    int problem = posix_spawn(&process->id, "/proc/self/exe", &actions, NULL, arguments, environment);
    posix_spawn_file_actions_destroy(&actions);
    return problem;
}

static enum status start_here(struct process *process, const struct process_limits *limits, struct error *err)
{
    struct arena arena = {0};
    int ends[2];

    TRY(files_make_folder(process->folder, err));
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return error_from_errno(err, "cannot start a query worker");
    int problem = spawn(&arena, process, limits, ends[1]);

    close(ends[1]);
    process->socket = ends[0];
    process->statm = -1;
    if (!problem)
        process->statm = open(arena_printf(&arena, "/proc/%d/statm", process->id), O_RDONLY | O_CLOEXEC);
    arena_release(&arena);
    if (process->statm >= 0)
        return STATUS_OK;
    if (problem)
        errno = problem;
    error_from_errno(err, "cannot start a query worker");
    if (problem) {
        close(ends[0]);
        process->id = 0;
    }
    process_stop(process, false);
    return err->status = STATUS_UNAVAILABLE;
}

struct start {
    struct task task;
    struct process *process;
    const struct process_limits *limits;
    enum status status;
    struct error *err;
    sem_t done;
};

static void run_start(struct task *task)
{
    struct start *start = CONTAINER_OF(task, struct start, task);

    start->status = start_here(start->process, start->limits, start->err);
    sem_post(&start->done);
}

enum status process_start(struct pool *parent, struct process *process, const struct process_limits *limits,
                          struct error *err)
{
    struct start start = {.task.run = run_start, .process = process, .limits = limits, .err = err};

    process->scratch_bytes = limits->scratch_bytes;
    sem_init(&start.done, 0, 0);
    pool_submit(parent, &start.task, URGENT);
    while (sem_wait(&start.done) != 0)
        continue;
    sem_destroy(&start.done);
    return start.status;
}

/* The second and third numbers are the resident pages, and those of them that are backed by files. */
int64_t process_memory_bytes(const struct process *process)
{
    char line[128] = {0};
    char *at = pread(process->statm, line, sizeof line - 1, 0) > 0 ? strchr(line, ' ') : NULL;

    if (!at)
        return 0;
    int64_t resident_pages = strtoll(at, &at, 10);
    int64_t file_pages = strtoll(at, NULL, 10);

    return (resident_pages - file_pages) * sysconf(_SC_PAGESIZE);
}

bool process_has_ended(const struct process *process)
{
    return poll(&(struct pollfd){process->socket, POLLIN, 0}, 1, 0) != 0;
}

void process_stop(struct process *process, bool is_idle)
{
    struct error err;

    if (!process->id)
        return;
    if (!is_idle)
        kill(process->id, SIGKILL);
    close(process->socket);
    if (process->statm >= 0)
        close(process->statm);
    while (waitpid(process->id, NULL, 0) < 0 && errno == EINTR)
        continue;
    process->id = 0;
    if (files_remove_folder(process->folder, &err) != STATUS_OK)
        log_warning("%s", err.message);
}
