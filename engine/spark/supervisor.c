#include "engine/spark/supervisor.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/units.h"
#include "engine/spark/run.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    POLL_MS = 100,
    GRACE_MS = 5000, /* for the driver to take its application off the cluster */
    EXIT_USAGE = 2,
    EXIT_NOT_RUN = 127,
};

struct supervisor {
    struct arena arena;
    const char *folder, *stop_path, *lock_path;
    sigset_t signals;
    pid_t child;
    const char *cut_short; /* why it has ended the command, or NULL */
};

_Noreturn static void become_command(char **command, pid_t parent)
{
    sigset_t none;

    /* A run that nobody supervises could be neither found nor stopped. */
    if (setpgid(0, 0) != 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)
        _exit(EXIT_NOT_RUN);
    signal(SIGPIPE, SIG_DFL);
    signal(SIGXFSZ, SIG_DFL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execvp(command[0], command);
    dprintf(STDERR_FILENO, "cannot run %s: %s; see spark.submit\n", command[0], strerror(errno));
    _exit(EXIT_NOT_RUN);
}

static bool start(struct supervisor *supervisor, const struct json *words)
{
    char **command = ARENA_ARRAY(&supervisor->arena, char *, json_length(words) + 1);
    pid_t self = getpid();

    for (size_t i = 0; i < json_length(words); i++)
        command[i] = arena_strdup(&supervisor->arena, json_text(json_at(words, i)));
    if (!command[0])
        return false;
    supervisor->child = fork();
    if (supervisor->child < 0)
        return false;
    if (supervisor->child == 0)
        become_command(command, self);
    /* The child does this too, so that its group exists whichever process runs first. */
    setpgid(supervisor->child, supervisor->child);
    return true;
}

/* The child is not reaped, so its id, which is also its group's, cannot pass to another process. */
static bool has_exited(const struct supervisor *supervisor)
{
    siginfo_t facts = {0};

    return waitid(P_PID, (id_t)supervisor->child, &facts, WEXITED | WNOHANG | WNOWAIT) != 0 || facts.si_pid;
}

/* Waits for POLL_MS at most. Returns whether this process has been told to end. */
static bool wait_for_signal(const struct supervisor *supervisor)
{
    int number = sigtimedwait(&supervisor->signals, NULL, &(struct timespec){0, POLL_MS * 1000000L});

    return number > 0 && number != SIGCHLD;
}

static bool should_stop(const struct supervisor *supervisor)
{
    return access(supervisor->stop_path, F_OK) == 0 || access(supervisor->lock_path, F_OK) != 0;
}

static void watch(struct supervisor *supervisor, int64_t timeout_ms)
{
    int64_t deadline_ms = clock_after(clock_now_ms(), timeout_ms);

    while (!supervisor->cut_short && !has_exited(supervisor)) {
        if (should_stop(supervisor))
            supervisor->cut_short = "it was stopped";
        else if (clock_now_ms() >= deadline_ms)
            supervisor->cut_short =
                arena_printf(&supervisor->arena, "it was stopped after %s; see spark.timeout",
                             units_duration(timeout_ms).text);
        else if (wait_for_signal(supervisor))
            supervisor->cut_short = "it was stopped by a signal from outside Sinter";
    }
}

static const char *finish(struct supervisor *supervisor)
{
    int64_t deadline_us = clock_steady_us() + GRACE_MS * 1000;
    int status = 0;

    kill(-supervisor->child, SIGTERM);
    while (!has_exited(supervisor) && clock_steady_us() < deadline_us)
        wait_for_signal(supervisor);
    kill(-supervisor->child, SIGKILL);
    waitpid(supervisor->child, &status, 0);
    if (WIFSIGNALED(status))
        return arena_printf(&supervisor->arena, "spark-submit was killed by signal %d", WTERMSIG(status));
    return arena_printf(&supervisor->arena, "spark-submit exited with status %d", WEXITSTATUS(status));
}

static enum status supervise(struct supervisor *supervisor, struct error *err)
{
    struct arena *arena = &supervisor->arena;
    const struct json *run = spark_run_json(arena, supervisor->folder, "run.json");
    int log =
        open(arena_printf(arena, "%s/log", supervisor->folder), O_WRONLY | O_CREAT | O_EXCL | O_APPEND, 0600);
    struct json *end = json_new_object(arena);

    if (log < 0 || dup2(log, STDOUT_FILENO) < 0 || dup2(log, STDERR_FILENO) < 0 || close(log) != 0)
        return error_from_errno(err, "cannot create the log");
    TRY(files_sync(supervisor->folder, err));
    if (should_stop(supervisor)) {
        supervisor->cut_short = "it was stopped";
    } else if (start(supervisor, json_get(run, "command"))) {
        watch(supervisor, json_get_int64(run, "timeout-ms", 0));
        json_put_text(end, "exit", finish(supervisor));
    } else {
        return error_from_errno(err, "cannot start spark-submit");
    }
    unlink(arena_printf(arena, "%s/job.json", supervisor->folder));
    json_put_text(end, "cut-short", supervisor->cut_short);
    /* Without the lock file the folder is being removed, and a new file would get in the way of that. */
    if (access(supervisor->lock_path, F_OK) != 0)
        return STATUS_OK;
    return spark_run_write(arena, supervisor->folder, "end.json", json_print(end), err);
}

int spark_supervisor_main(char **arguments)
{
    struct supervisor supervisor = {.folder = arguments[0]};
    struct error err;

    if (!supervisor.folder || fcntl(SPARK_SUPERVISOR_LOCK, F_SETFD, FD_CLOEXEC) != 0) {
        log_error("only Sinter itself runs " SPARK_SUPERVISOR_COMMAND);
        return EXIT_USAGE;
    }
    supervisor.stop_path = arena_printf(&supervisor.arena, "%s/stop", supervisor.folder);
    supervisor.lock_path = arena_printf(&supervisor.arena, "%s/lock", supervisor.folder);
    sigemptyset(&supervisor.signals);
    sigaddset(&supervisor.signals, SIGCHLD);
    sigaddset(&supervisor.signals, SIGTERM);
    sigaddset(&supervisor.signals, SIGINT);
    sigprocmask(SIG_BLOCK, &supervisor.signals, NULL);
    signal(SIGCHLD, SIG_DFL);

    enum status status = supervise(&supervisor, &err);
    if (status != STATUS_OK)
        log_error("%s", err.message);
    arena_release(&supervisor.arena);
    return status != STATUS_OK;
}
