/* The benchmarks' writer of tables. It answers each line of its input, whose fields are parted by tabs, with
 * one line. BASE is a metadata file, or the location of a table to create.
 *
 *   link BASE FILES SAMPLE ROWS        appends hard links to a Parquet file  -> metadata file, snapshot id
 *   describe BASE FILES SMALL          appends entries for files that do not exist, SMALL of them small
 *                                                                            -> metadata file, snapshot id
 *   simulate BASE COMMITS BYTES GAP_MS see simulation.h                      -> bytes rewritten, jobs, files
 *   history BASE SNAPSHOTS FILES       see history.h                         -> metadata file
 */
#include "base/budget.h"
#include "base/clock.h"
#include "base/random.h"
#include "base/text.h"
#include "history.h"
#include "simulation.h"
#include "storage/backend.h"
#include "writer.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    MAX_FIELDS = 5,
    COMMITS_PER_DAY = 10,
    ROW_BYTES = 50,
};

struct command {
    const char *texts[MAX_FIELDS];
    int64_t numbers[MAX_FIELDS]; /* 0 for a field that is not a number */
};

static enum status append(struct arena *arena, const struct table *base, const struct data_file *files,
                          int64_t count, struct error *err)
{
    struct file_change change = {
        .operation = "append", .added = files, .added_count = (size_t)count, .added_sequence_number = UNSET};
    struct table *next;
    const char *uri;

    TRY(writer_commit(arena, base, &change, clock_now_ms(), 0, &next, err));
    TRY(writer_save(arena, base, next, &uri, err));
    printf("%s\t%" PRId64 "\n", uri, table_current_id(next));
    return STATUS_OK;
}

static enum status run_link(struct arena *arena, const struct command *command, struct error *err)
{
    int64_t count = command->numbers[2];
    const char *sample = command->texts[3];
    struct data_file *files = ARENA_ARRAY(arena, struct data_file, count);
    struct file_stamp stamp;
    struct table *base;

    TRY(writer_open(arena, command->texts[1], false, clock_now_ms(), &base, err));
    TRY(storage_stat(base->storage, sample, &stamp, err));
    for (int64_t i = 0; i < count; i++)
        files[i] = writer_describe(arena, base, 0, stamp.size, command->numbers[4]);
    /* This comes first, since it makes the table's folder. */
    TRY(append(arena, base, files, count, err));
    for (int64_t i = 0; i < count; i++) {
        if (link(sample, local_path(files[i].path)) != 0)
            return error_from_errno(err, "cannot create %s", files[i].path);
    }
    return STATUS_OK;
}

static enum status run_describe(struct arena *arena, const struct command *command, struct error *err)
{
    int64_t count = command->numbers[2];
    struct data_file *files = ARENA_ARRAY(arena, struct data_file, count);
    struct table *base;

    TRY(writer_open(arena, command->texts[1], true, clock_now_ms(), &base, err));
    for (int64_t i = 0; i < count; i++) {
        int64_t size = i < command->numbers[3] ? MIB + random_below(MIB) : 100 * MIB + random_below(28 * MIB);

        files[i] = writer_describe(arena, base, base->last_sequence_number / COMMITS_PER_DAY, size,
                                   size / ROW_BYTES);
        writer_add_metrics(arena, base, &files[i]);
    }
    return append(arena, base, files, count, err);
}

static enum status run_simulate(const struct command *command, struct error *err)
{
    struct workload workload = {command->texts[1], command->numbers[2], command->numbers[3],
                                command->numbers[4]};
    struct simulated result;

    TRY(simulate(&workload, &result, err));
    printf("%" PRId64 "\t%" PRId64 "\t%" PRId64 "\n", result.rewritten_bytes, result.jobs, result.files_left);
    return STATUS_OK;
}

static enum status run_history(struct arena *arena, const struct command *command, struct error *err)
{
    const char *uri;

    TRY(history_write(arena, command->texts[1], MAX(command->numbers[2], 1), command->numbers[3], &uri, err));
    printf("%s\n", uri);
    return STATUS_OK;
}

static enum status run_line(struct arena *arena, char *line, struct error *err)
{
    struct command command = {0};

    for (size_t i = 0; i < MAX_FIELDS; i++) {
        command.texts[i] = line ? strsep(&line, "\t\n") : "";
        if (!text_to_int64(command.texts[i], &command.numbers[i]) || command.numbers[i] < 0)
            command.numbers[i] = 0;
    }
    if (text_equal(command.texts[0], "link"))
        return run_link(arena, &command, err);
    if (text_equal(command.texts[0], "describe"))
        return run_describe(arena, &command, err);
    if (text_equal(command.texts[0], "simulate"))
        return run_simulate(&command, err);
    if (text_equal(command.texts[0], "history"))
        return run_history(arena, &command, err);
    return error_set(err, STATUS_INVALID, "\"%s\" is not link, describe, simulate or history",
                     command.texts[0]);
}

int main(void)
{
    enum status status = STATUS_OK;
    struct error err;
    char *line = NULL;

    budget_set_limit(GIB);
    for (size_t capacity = 0; status == STATUS_OK && getline(&line, &capacity, stdin) > 0;) {
        struct arena arena = {0};

        status = run_line(&arena, line, &err);
        arena_release(&arena);
        if (status == STATUS_OK)
            fflush(stdout);
    }
    free(line);
    if (status != STATUS_OK)
        fprintf(stderr, "sinter-bench: %s\n", err.message);
    return status != STATUS_OK;
}
