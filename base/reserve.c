#include "base/reserve.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/units.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>

/* What is never lent, so that a flush cannot take the room for recording it. */
#define DATABASE_BYTES (512 * KIB)
#define DATABASE_STEP_BYTES (64 * KIB)

/* For a start, or for a commit's metadata. */
#define BASE_BYTES MIB
#define METADATA_BYTES_PER_TABLE (64 * KIB)

/* Scratch space is set aside for this much of the log. A flush that has no more takes the rest in steps. */
#define MAX_SCRATCH_ROWS_BYTES (32 * MIB)

/* So that a steady stream of rows does not have the file grow and shrink with every flush. */
#define KEEP_EXCESS_MS (10 * SECOND_MS)
#define MIN_GROWTH_BYTES (256 * KIB)
#define MAX_GROWTH_BYTES (64 * MIB)
#define REFILL_MS SECOND_MS

/* Free space, in multiples of the need. Flushes begin early well before they have to borrow the reserve. */
enum {
    EARLY_FLUSH_MARGIN = 3,
    LOAN_MARGIN = 2,
};

struct disk {
    const char *folder;
    dev_t device;
    int file; /* -1 if it could not be made; then only the free space counts */
    int64_t size;
    bool has_scratch;
    atomic_bool has_tables;
    _Atomic int64_t max_metadata_bytes; /* of one of their files */
    bool was_full;     /* at the last try to write; a quota does not show in the free space */
    size_t loans;      /* while there are any, the file grows only into ample room */
    int64_t needed_ms; /* when most of the file was last needed */
};

static struct {
    pthread_mutex_t mutex;
    struct arena arena;
    struct disk disks[2];
    size_t disk_count; /* changes only while no other thread runs */
    struct unflushed rows;
    atomic_bool is_short;
    void (*evict)(void *context);
    void *evict_context;
} reserve = {.mutex = PTHREAD_MUTEX_INITIALIZER};

#define FOR_EACH_DISK(disk)                                                                                  \
    for (struct disk *disk = reserve.disks; disk < reserve.disks + reserve.disk_count; disk++)

/* Rows take about as much room in Parquet as in the log, or less. Scratch space is counted twice, for each
 * file's footer and last block, unless the outputs stay on the disk and are counted as the tables'. */
static int64_t need_of(const struct disk *disk, struct unflushed rows)
{
    int64_t in_scratch = disk->has_scratch ? MIN(rows.bytes, MAX_SCRATCH_ROWS_BYTES) : 0;
    int64_t metadata =
        rows.tables * METADATA_BYTES_PER_TABLE + MIN(rows.tables, 2) * disk->max_metadata_bytes;
    int64_t outputs = disk->has_tables ? rows.bytes + metadata : in_scratch;

    return DATABASE_BYTES + BASE_BYTES + in_scratch + outputs;
}

static int64_t with_headroom(int64_t need)
{
    return need + CLAMP(need / 4, MIN_GROWTH_BYTES, MAX_GROWTH_BYTES);
}

static int64_t free_bytes(const struct disk *disk)
{
    return files_space(disk->folder).free_bytes;
}

static bool is_lent(const struct disk *disk)
{
    return disk->loans > 0 && disk->size <= DATABASE_BYTES;
}

/* Also brings the flag up to date that reserve_is_short() reads without the lock. */
static void unlock(void)
{
    bool is_short = false;

    FOR_EACH_DISK(disk)
    {
        is_short |= disk->was_full || is_lent(disk);
    }
    reserve.is_short = is_short;
    pthread_mutex_unlock(&reserve.mutex);
}

static void shrink_to(struct disk *disk, int64_t size)
{
    if (size < disk->size && ftruncate(disk->file, size) == 0)
        disk->size = size;
}

/* All or nothing. If the file cannot grow although the disk has room, the free space counts as the reserve.
 */
static bool grow_to(struct disk *disk, int64_t size)
{
    if (size <= disk->size)
        return true;
    int64_t left_free = free_bytes(disk) - (size - disk->size);
    bool would_crowd_flush = disk->loans > 0 && left_free < 2 * size;

    if (left_free < 0)
        return false;
    if (would_crowd_flush || disk->file < 0)
        return true;
    if (!files_allocate(disk->file, disk->size, size))
        return !files_is_full(errno);
    disk->size = size;
    return true;
}

static void evict(const struct disk *disk)
{
    if (disk->has_scratch && reserve.evict)
        reserve.evict(reserve.evict_context);
}

static bool grow_to_cover(struct disk *disk, int64_t need)
{
    bool covered = need <= disk->size || grow_to(disk, with_headroom(need)) || grow_to(disk, need);

    if (!covered) {
        evict(disk);
        covered = grow_to(disk, need);
    }
    disk->was_full = !covered;
    return covered;
}

static void refill(struct disk *disk)
{
    int64_t need = need_of(disk, reserve.rows);

    if (!grow_to_cover(disk, need))
        grow_to(disk, MIN(need, disk->size + free_bytes(disk)));
}

static void add_disk(const char *folder, const char *path, bool has_scratch)
{
    struct stat facts;

    if (stat(folder, &facts) != 0)
        return;
    if (reserve.disk_count > 0 && reserve.disks[0].device == facts.st_dev) {
        reserve.disks[0].has_scratch = has_scratch;
        return;
    }
    struct disk *disk = &reserve.disks[reserve.disk_count++];

    *disk = (struct disk){.folder = arena_strdup(&reserve.arena, folder),
                          .device = facts.st_dev,
                          .file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600),
                          .has_scratch = has_scratch,
                          .needed_ms = clock_now_ms()};
    disk->size = files_allocated_bytes(disk->file);
    if (free_bytes(disk) < BASE_BYTES)
        shrink_to(disk, MAX(disk->size - BASE_BYTES, 0));
}

void reserve_open(const char *data_dir, const char *scratch_dir)
{
    struct arena *arena = &reserve.arena;

    add_disk(data_dir, arena_printf(arena, "%s/reserve", data_dir), false);
    add_disk(files_parent(arena, scratch_dir), arena_printf(arena, "%s.reserve", scratch_dir), true);
    reserve_note_table_file(arena_printf(arena, "%s/warehouse", data_dir), 0);
}

void reserve_close(void)
{
    FOR_EACH_DISK(disk)
    {
        if (reserve.rows.bytes == 0)
            shrink_to(disk, need_of(disk, reserve.rows));
        if (disk->file >= 0)
            close(disk->file);
    }
    reserve.disk_count = 0;
    arena_release(&reserve.arena);
}

static enum status admit_rows(struct unflushed rows, struct error *err)
{
    FOR_EACH_DISK(disk)
    {
        if (!grow_to_cover(disk, need_of(disk, rows)))
            return error_set(err, STATUS_OVERLOADED,
                             "the disk of %s is too full for more rows: flushing the log would need %s there",
                             disk->folder, units_size(need_of(disk, rows)).text);
    }
    reserve.rows = rows;
    return STATUS_OK;
}

enum status reserve_admit(struct unflushed rows, struct error *err)
{
    pthread_mutex_lock(&reserve.mutex);
    enum status status = admit_rows(rows, err);
    unlock();
    return status;
}

/* Returns when to call again. */
static int64_t adjust_size(struct disk *disk, int64_t now_ms)
{
    int64_t need = need_of(disk, reserve.rows);

    refill(disk);
    if (disk->size <= 2 * need)
        disk->needed_ms = now_ms;
    else if (now_ms >= disk->needed_ms + KEEP_EXCESS_MS)
        shrink_to(disk, with_headroom(need));
    else
        return disk->needed_ms + KEEP_EXCESS_MS;
    return disk->was_full ? now_ms + REFILL_MS : NEVER;
}

int64_t reserve_keep(struct unflushed rows)
{
    int64_t now_ms = clock_now_ms(), next_ms = NEVER;

    pthread_mutex_lock(&reserve.mutex);
    reserve.rows = rows;
    FOR_EACH_DISK(disk)
    {
        int64_t due_ms = adjust_size(disk, now_ms);

        next_ms = MIN(next_ms, due_ms);
    }
    unlock();
    return next_ms;
}

static bool has_room_for(const struct disk *disk, int64_t times_the_need)
{
    return !disk->was_full && free_bytes(disk) >= times_the_need * need_of(disk, reserve.rows);
}

static bool is_running_low(struct disk *disk)
{
    if (has_room_for(disk, EARLY_FLUSH_MARGIN))
        return false;
    shrink_to(disk, need_of(disk, reserve.rows));
    evict(disk);
    return !has_room_for(disk, EARLY_FLUSH_MARGIN);
}

bool reserve_is_running_low(void)
{
    bool is_low = false;

    pthread_mutex_lock(&reserve.mutex);
    FOR_EACH_DISK(disk)
    {
        is_low |= is_running_low(disk);
    }
    unlock();
    return is_low;
}

bool reserve_is_short(void)
{
    return reserve.is_short;
}

static void end_loan(void *object)
{
    struct disk *disk = object;

    pthread_mutex_lock(&reserve.mutex);
    if (--disk->loans == 0)
        refill(disk);
    unlock();
}

int64_t reserve_borrow(struct arena *arena)
{
    int64_t rows_bytes = INT64_MAX;

    pthread_mutex_lock(&reserve.mutex);
    FOR_EACH_DISK(disk)
    {
        if (is_lent(disk) || !has_room_for(disk, LOAN_MARGIN)) {
            evict(disk);
            shrink_to(disk, DATABASE_BYTES);
            disk->loans++;
            arena_defer(arena, end_loan, disk);
        }
        /* Half is left for a second flush, and the rest counted as in need_of(). */
        if (disk->has_scratch)
            rows_bytes = free_bytes(disk) / 4;
    }
    unlock();
    return rows_bytes;
}

/* The reserve must be able to double. */
static int64_t spare_bytes(const struct disk *disk)
{
    return MAX(free_bytes(disk) + disk->size - 2 * need_of(disk, reserve.rows), 0);
}

int64_t reserve_spare_scratch_bytes(void)
{
    int64_t bytes = INT64_MAX;

    pthread_mutex_lock(&reserve.mutex);
    FOR_EACH_DISK(disk)
    {
        if (disk->has_scratch)
            bytes = spare_bytes(disk);
    }
    pthread_mutex_unlock(&reserve.mutex);
    return bytes;
}

static enum status check_rewrite(int64_t scratch_bytes, int64_t output_bytes, struct error *err)
{
    FOR_EACH_DISK(disk)
    {
        int64_t bytes = disk->has_tables ? output_bytes : scratch_bytes;

        if (!disk->has_scratch || bytes <= spare_bytes(disk))
            continue;
        evict(disk);
        if (bytes > spare_bytes(disk))
            return error_set(err, STATUS_UNAVAILABLE,
                             "the rewrite needs about %s on the disk of %s, which can spare %s; free some "
                             "space, or choose another scratch-dir",
                             units_size(bytes).text, disk->folder, units_size(spare_bytes(disk)).text);
    }
    return STATUS_OK;
}

enum status reserve_check_rewrite(int64_t scratch_bytes, int64_t output_bytes, struct error *err)
{
    pthread_mutex_lock(&reserve.mutex);
    enum status status = check_rewrite(scratch_bytes, output_bytes, err);
    unlock();
    return status;
}

static struct disk *disk_with(dev_t device)
{
    FOR_EACH_DISK(disk)
    {
        if (disk->device == device)
            return disk;
    }
    return NULL;
}

bool reserve_spend_on(int file)
{
    struct stat facts;
    struct disk *disk = fstat(file, &facts) == 0 ? disk_with(facts.st_dev) : NULL;

    if (!disk)
        return false;
    pthread_mutex_lock(&reserve.mutex);
    int64_t before = disk->size;

    shrink_to(disk, MAX(before - DATABASE_STEP_BYTES, 0));
    disk->was_full = true;
    bool freed = disk->size < before;

    unlock();
    return freed;
}

void reserve_note_table_file(const char *folder, int64_t metadata_bytes)
{
    struct stat facts;
    struct disk *disk = stat(folder, &facts) == 0 ? disk_with(facts.st_dev) : NULL;

    if (!disk)
        return;
    disk->has_tables = true;
    if (metadata_bytes > disk->max_metadata_bytes)
        disk->max_metadata_bytes = metadata_bytes;
}

void reserve_set_evictor(void (*evict_cache)(void *context), void *context)
{
    pthread_mutex_lock(&reserve.mutex);
    reserve.evict = evict_cache;
    reserve.evict_context = context;
    unlock();
}
