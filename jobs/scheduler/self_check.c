#include "jobs/scheduler/self_check.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/reserve.h"

#include <fcntl.h>
#include <unistd.h>

#define INTERVAL_MS SECOND_MS

#define PROBE_BYTES (4 * KIB)

void self_check_init(struct self_check *check, const char *scratch_dir)
{
    *check =
        (struct self_check){.scratch_dir = scratch_dir, .due_ms = NEVER, .mutex = PTHREAD_MUTEX_INITIALIZER};
}

int64_t self_check_request(struct self_check *check)
{
    check->due_ms = MIN(clock_now_ms() + INTERVAL_MS, check->last_ms + INTERVAL_MS);
    return check->due_ms;
}

/* Like a job, it makes the folder if that is missing. */
static enum status write_probe(struct arena *arena, const char *folder, struct error *err)
{
    const char *path = arena_printf(arena, "%s/probe", folder);
    struct bytes zeros = bytes_of(ARENA_ARRAY(arena, uint8_t, PROBE_BYTES), PROBE_BYTES);

    TRY(files_make_folder_unsynced(folder, err));
    int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    if (file < 0)
        return error_from_errno(err, "cannot create %s", path);
    enum status status =
        files_write_all(file, zeros) ? STATUS_OK : error_from_errno(err, "cannot write %s", path);

    close(file);
    unlink(path);
    return status;
}

static struct error find_scratch_fault(const char *folder)
{
    struct arena arena = {0};
    struct error fault;
    enum status status = write_probe(&arena, folder, &fault);

    /* A full disk does not stop a flush that can borrow the space which is set aside for it. */
    if (status != STATUS_OK && reserve_borrow(&arena) > 0)
        status = write_probe(&arena, folder, &fault);
    if (status == STATUS_OK)
        fault = (struct error){0};
    else
        error_wrap(&fault, "the scratch folder cannot be written");
    arena_release(&arena);
    return fault;
}

static void publish(struct self_check *check, const struct error *fault)
{
    pthread_mutex_lock(&check->mutex);
    bool was_faulty = check->fault.status != STATUS_OK, is_faulty = fault->status != STATUS_OK;

    check->fault = *fault;
    pthread_mutex_unlock(&check->mutex);
    if (is_faulty && !was_faulty)
        log_error("no rows can be flushed: %s", fault->message);
    if (was_faulty && !is_faulty)
        log_info("rows can be flushed again");
}

void self_check_run(struct self_check *check, pthread_mutex_t *lock, const struct error *state_fault)
{
    check->due_ms = NEVER;
    check->last_ms = clock_now_ms();
    pthread_mutex_unlock(lock);
    struct error fault = state_fault ? *state_fault : find_scratch_fault(check->scratch_dir);

    publish(check, &fault);
    pthread_mutex_lock(lock);
    if (fault.status != STATUS_OK)
        self_check_request(check);
}

struct stuck_totals self_check_stuck(struct self_check *check, struct wal *wal)
{
    int64_t now_us = clock_steady_us();

    pthread_mutex_lock(&check->mutex);
    if (!check->counted_us || (now_us - check->counted_us) / 1000 >= INTERVAL_MS) {
        check->stuck = wal_count_stuck(wal);
        check->counted_us = now_us;
    }
    struct stuck_totals stuck = check->stuck;
    pthread_mutex_unlock(&check->mutex);
    return stuck;
}

enum status self_check_result(struct self_check *check, struct error *err)
{
    enum status status = STATUS_OK;

    pthread_mutex_lock(&check->mutex);
    if (check->fault.status != STATUS_OK)
        status = error_set(err, STATUS_UNAVAILABLE, "no rows can be flushed: %s", check->fault.message);
    pthread_mutex_unlock(&check->mutex);
    return status;
}
