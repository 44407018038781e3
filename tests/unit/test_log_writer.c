/* The log's lock is free whenever its writer waits, since every post of rows takes that lock. */
#include "support/check.h"

#include "base/clock.h"
#include "wal/index.h"

#include <semaphore.h>
#include <stdio.h>

enum {
    ROWS_BYTES = 8 * KIB, /* enough that the cleaner wants their segment back */
};

static struct wal *wal;
static enum status write_status;
static bool waited_with_lock;
static char last_line[1024];
static sem_t append_done, line_written;
static FILE *real_stderr;

/* The test's own thread holds no lock meanwhile, so a lock that is taken is the writer's. */
static void note_whether_locked(void)
{
    if (pthread_mutex_trylock(&wal->mutex) == 0)
        pthread_mutex_unlock(&wal->mutex);
    else
        waited_with_lock = true;
}

static ssize_t take_line(void *context, const char *line, size_t size)
{
    (void)context;
    note_whether_locked();
    snprintf(last_line, sizeof last_line, "%.*s", (int)size, line);
    sem_post(&line_written);
    return (ssize_t)size;
}

static enum status recover_nothing(struct log *log, frame_visitor *visit, void *context, struct error *err)
{
    (void)log, (void)visit, (void)context, (void)err;
    return STATUS_OK;
}

static enum status append_nowhere(struct log *log, const struct bytes *parts, size_t count,
                                  struct log_place *place, struct error *err)
{
    static int64_t offset;

    (void)log;
    note_whether_locked();
    *place = (struct log_place){1, offset};
    for (size_t i = 0; i < count; i++)
        offset += (int64_t)parts[i].size;
    return write_status == STATUS_OK ? STATUS_OK : error_set(err, write_status, "the disk has failed");
}

static const char *path_of_no_file(const struct log *log, struct arena *arena, uint64_t segment)
{
    (void)log, (void)arena, (void)segment;
    return "";
}

static void do_nothing(struct log *log)
{
    (void)log;
}

static void on_done(struct wal_append *append, const struct error *failure)
{
    (void)append, (void)failure;
    sem_post(&append_done);
}

/* Opens a log whose writes end with that status, and appends rows to it. */
static void append_rows(enum status status)
{
    static const struct log_backend backend = {.recover = recover_nothing,
                                               .append = append_nowhere,
                                               .seal = do_nothing,
                                               .path = path_of_no_file,
                                               .close = do_nothing};
    static struct log log = {&backend};
    struct wal_part *part = ARENA_NEW(&test_arena, struct wal_part);
    struct wal_append *append = ARENA_NEW(&test_arena, struct wal_append);

    *part = (struct wal_part){.table = {"uuid", "lake", {"sales", "orders"}},
                              .row_count = 1,
                              .directory = BYTES("directory"),
                              .data = bytes_of(arena_alloc(&test_arena, ROWS_BYTES), ROWS_BYTES)};
    *append = (struct wal_append){.parts = part, .part_count = 1, .done = on_done};
    write_status = status;
    waited_with_lock = false;
    sem_init(&append_done, 0, 0);
    sem_init(&line_written, 0, 0);
    assert_ok(wal_open(&log, &(struct wal_config){MIB, HOUR_MS}, &wal, &test_error));
    real_stderr = stderr;
    stderr = fopencookie(NULL, "w", (cookie_io_functions_t){.write = take_line});
    setvbuf(stderr, NULL, _IONBF, 0);
    wal_append(wal, append);
}

static void expect_line(const char *words)
{
    sem_wait(&line_written);
    wal_close(wal);
    fclose(stderr);
    stderr = real_stderr;
    assert_non_null(strstr(last_line, words));
    assert_false(waited_with_lock);
}

TEST(a_failed_sync_is_logged_without_the_lock)
{
    append_rows(STATUS_OUTCOME_UNKNOWN);
    expect_line("the log has stopped");
}

TEST(a_full_disk_is_logged_without_the_lock)
{
    append_rows(STATUS_OVERLOADED);
    expect_line("disk space is running low");
}

TEST(a_failed_cleaning_is_logged_without_the_lock)
{
    struct entry flushed = {.kind = ENTRY_STREAM, .stream = {.uuid = "uuid", .dead_through = 1}};

    append_rows(STATUS_OK);
    sem_wait(&append_done);
    assert_ok(wal_write_note(wal, &flushed, &test_error));
    expect_line("cannot shorten the log");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_failed_sync_is_logged_without_the_lock),
        CASE(a_full_disk_is_logged_without_the_lock),
        CASE(a_failed_cleaning_is_logged_without_the_lock),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
