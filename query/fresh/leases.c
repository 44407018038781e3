#include "query/fresh/leases.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/map.h"
#include "base/pool.h"
#include "base/random.h"
#include "formats/iceberg/locations.h"
#include "state/fresh_rows.h"
#include "tables/catalogs.h"
#include "tables/pins.h"

#include <stdlib.h>

#define RETRY_MS (5 * MINUTE_MS)
#define UNRECORDED_FOLDER_AGE_MS (24 * HOUR_MS)

enum {
    /* A lease runs longer than it must by a part of the retention, so that few loads write to state.db. */
    SLACK_PARTS = 10,
    FOLDER_NAME_BYTES = 36, /* a UUID */
    MAX_SEARCHED = 10000,   /* beyond that the set is emptied, and tables are searched again */
    MAX_REMOVALS = 10000,   /* others are tried again later */
};

struct leases {
    struct database *state;
    struct registry *registry;
    _Atomic int64_t retention_ms;
    struct cancel stop;
    pthread_t thread;
    struct pool *remover;
    pthread_mutex_t mutex; /* for the members below */
    pthread_cond_t changed;
    int64_t due_ms; /* no folder is due before */
    bool closing;
    struct map removals; /* queued or under way, by folder */
    struct arena searched_arena;
    struct map *searched; /* the parent folders that have been searched for unrecorded folders */
};

struct removal {
    struct task task;
    struct map_entry by_folder;
    struct leases *leases;
    struct arena arena;
    struct fresh_row row;
};

static void wake_by(struct leases *leases, int64_t due_ms)
{
    pthread_mutex_lock(&leases->mutex);
    if (due_ms < leases->due_ms) {
        leases->due_ms = due_ms;
        pthread_cond_signal(&leases->changed);
    }
    pthread_mutex_unlock(&leases->mutex);
}

enum status lease_begin(struct leases *leases, struct arena *arena, const char *catalog,
                        struct table_name name, const struct table *table, bool pins, struct lease *lease,
                        struct error *err)
{
    *lease = (struct lease){
        .folder = arena_printf(arena, "%s/" FRESH_FOLDER "/%s", table->location, random_uuid().text),
        .uuid = pins && table->current ? arena_strdup(arena, table->uuid) : NULL,
        .snapshot_id = table_current_id(table)};
    return fresh_row_add(
        leases->state, &(struct fresh_row){lease->folder, catalog, name, 0, lease->uuid, lease->snapshot_id},
        err);
}

static enum status keep_until(struct leases *leases, struct lease *lease, int64_t until_ms, struct error *err)
{
    TRY(fresh_row_keep(leases->state, lease->folder, until_ms, err));
    lease->until_ms = until_ms;
    pins_add_until(leases->registry, lease->uuid, lease->snapshot_id, until_ms);
    wake_by(leases, until_ms);
    return STATUS_OK;
}

enum status lease_renew(struct leases *leases, struct lease *lease, struct error *err)
{
    int64_t retention_ms = leases->retention_ms, needed_ms = clock_after(clock_now_ms(), retention_ms);

    if (lease->until_ms >= needed_ms)
        return STATUS_OK;
    return keep_until(leases, lease, clock_after(needed_ms, retention_ms / SLACK_PARTS), err);
}

enum status lease_end_writing(struct leases *leases, struct lease *lease, enum status written,
                              struct error *err)
{
    struct error failure;

    if (written == STATUS_OK)
        return lease_renew(leases, lease, err);
    if (keep_until(leases, lease, 0, &failure) != STATUS_OK)
        log_warning("%s stays until the next start: %s", lease->folder, failure.message);
    return written;
}

struct listing {
    struct arena *arena;
    struct strings uris;
};

static enum status note_file(void *context, const struct listed_file *file, struct error *err)
{
    struct listing *listing = context;

    (void)err;
    strings_add(listing->arena, &listing->uris, arena_strdup(listing->arena, file->uri));
    return STATUS_OK;
}

/* Uses the credentials that the catalog vends for the table if that still exists, and else the catalog's own.
 */
static enum status storage_of(struct leases *leases, struct arena *arena, const struct fresh_row *row,
                              struct storage *storage, struct error *err)
{
    struct catalog_report catalog;
    struct table *table;

    if (!storage_is_remote(row->folder)) {
        *storage = storage_with_cancel(storage_default(), &leases->stop);
        return STATUS_OK;
    }
    TRY(catalogs_get(leases->registry, arena, row->catalog, &catalog, err));
    struct catalog *client = catalog.view->client;
    bool vended = !hosting_serves(client) &&
                  catalog_load(client, arena, row->name, NO_VERSION, &table, err) == STATUS_OK &&
                  location_is_inside(row->folder, table->location ? table->location : "");

    *storage = storage_with_cancel(vended ? table->storage : catalog_storage(client), &leases->stop);
    return STATUS_OK;
}

static enum status remove_files(const struct storage *storage, struct arena *arena, const char *folder,
                                struct error *err)
{
    struct listing listing = {arena, {0}};

    if (!storage_is_remote(folder))
        return files_remove_folder(storage_canonical(arena, folder), err);
    TRY(storage_list(storage, arena_printf(arena, "%s/", folder), note_file, &listing, err));
    if (listing.uris.count == 0)
        return STATUS_OK;
    return storage_remove_many(storage, arena, listing.uris.items, listing.uris.count,
                               ARENA_ARRAY(arena, const char *, listing.uris.count), err);
}

struct search {
    struct arena *arena;
    const struct fresh_row *sibling;
    size_t parent_size; /* with its slash */
    int64_t min_until_ms;
    struct map *seen;
    struct fresh_row *rows;
    size_t count;
};

static enum status note_folder(void *context, const struct listed_file *file, struct error *err)
{
    struct search *search = context;
    const char *name = file->uri + search->parent_size;
    struct bytes folder = bytes_of(file->uri, search->parent_size + FOLDER_NAME_BYTES);
    bool is_in_view_folder = strcspn(name, "/") == FOLDER_NAME_BYTES && name[FOLDER_NAME_BYTES] == '/';

    (void)err;
    if (!is_in_view_folder || map_get(search->seen, folder))
        return STATUS_OK;
    const char *uri = arena_strndup(search->arena, file->uri, folder.size);

    map_put(search->arena, search->seen, bytes_of_text(uri), uri);
    *ARENA_PUSH(search->arena, search->rows, search->count) = (struct fresh_row){
        .folder = uri,
        .catalog = search->sibling->catalog,
        .name = search->sibling->name,
        .until_ms = MAX(search->min_until_ms, clock_after(file->modified_ms, UNRECORDED_FOLDER_AGE_MS))};
    return STATUS_OK;
}

static bool was_searched(struct leases *leases, const char *parent)
{
    pthread_mutex_lock(&leases->mutex);
    bool searched = leases->searched && map_get(leases->searched, bytes_of_text(parent));
    pthread_mutex_unlock(&leases->mutex);
    return searched;
}

static void note_searched(struct leases *leases, const char *parent)
{
    struct arena *arena = &leases->searched_arena;

    pthread_mutex_lock(&leases->mutex);
    if (!leases->searched || map_size(leases->searched) > MAX_SEARCHED) {
        arena_release(arena);
        leases->searched = map_in(arena);
    }
    map_put(arena, leases->searched, arena_copy(arena, bytes_of_text(parent)), leases);
    pthread_mutex_unlock(&leases->mutex);
}

/* An instance that has lost its disk leaves folders that no state.db has, and orphan removal skips them. They
 * are looked for once for each table. Since another instance may still be serving them, they get a long
 * lease. */
static enum status adopt_unrecorded_folders(struct leases *leases, const struct storage *storage,
                                            struct arena *arena, const struct fresh_row *sibling,
                                            struct error *err)
{
    const char *parent = arena_strndup(arena, sibling->folder, strlen(sibling->folder) - FOLDER_NAME_BYTES);
    struct search search = {.arena = arena,
                            .sibling = sibling,
                            .parent_size = strlen(parent),
                            .min_until_ms = clock_after(clock_now_ms(), leases->retention_ms),
                            .seen = map_in(arena)};

    if (was_searched(leases, parent))
        return STATUS_OK;
    TRY(storage_list(storage, parent, note_folder, &search, err));
    TRY(fresh_rows_adopt(leases->state, search.rows, search.count, err));
    note_searched(leases, parent);
    wake_by(leases, search.min_until_ms);
    return STATUS_OK;
}

static enum status remove_folder(struct leases *leases, struct arena *arena, const struct fresh_row *row,
                                 struct error *err)
{
    struct storage storage;

    if (storage_of(leases, arena, row, &storage, err) != STATUS_OK) {
        log_warning("%s is left behind: %s", row->folder, err->message);
    } else {
        TRY(remove_files(&storage, arena, row->folder, err));
        TRY(adopt_unrecorded_folders(leases, &storage, arena, row, err));
    }
    return fresh_row_remove(leases->state, row->folder, err);
}

static void try_removal(struct removal *removal)
{
    const struct fresh_row *row = &removal->row;
    struct error err;
    LOG_SCOPE(table_log_scope(row->catalog, row->name, NULL));

    if (cancel_check(&removal->leases->stop, &err) == STATUS_OK &&
        remove_folder(removal->leases, &removal->arena, row, &err) != STATUS_OK)
        log_warning("cannot remove the fresh view in %s yet: %s", row->folder, err.message);
}

static void run_removal(struct task *task)
{
    struct removal *removal = CONTAINER_OF(task, struct removal, task);
    struct leases *leases = removal->leases;

    try_removal(removal);
    pthread_mutex_lock(&leases->mutex);
    map_remove(&leases->removals, &removal->by_folder);
    pthread_mutex_unlock(&leases->mutex);
    arena_release(&removal->arena);
    free(removal);
}

/* Removals run in a pool, so that a folder on a silent storage delays no other. Needs the lock. */
static void queue_removal(struct leases *leases, const struct fresh_row *row)
{
    if (map_size(&leases->removals) >= MAX_REMOVALS ||
        map_find(&leases->removals, bytes_of_text(row->folder)))
        return;
    struct removal *removal = memory_zeroed(sizeof *removal);
    struct arena *arena = &removal->arena;

    removal->task.run = run_removal;
    removal->leases = leases;
    removal->row = (struct fresh_row){
        .folder = arena_strdup(arena, row->folder),
        .catalog = arena_strdup(arena, row->catalog),
        .name = {arena_strdup(arena, row->name.namespace), arena_strdup(arena, row->name.table)}};
    map_add(&leases->removals, &removal->by_folder, bytes_of_text(removal->row.folder));
    pool_submit(leases->remover, &removal->task, URGENT);
}

static enum status remove_due(struct leases *leases, struct arena *arena, int64_t *next_ms, struct error *err)
{
    int64_t now_ms = clock_now_ms();
    struct fresh_row *rows;
    size_t count;

    TRY(fresh_rows_next(leases->state, next_ms, err));
    if (*next_ms > now_ms)
        return STATUS_OK;
    TRY(fresh_rows_take(leases->state, arena, now_ms, now_ms + MIN(RETRY_MS, leases->retention_ms), &rows,
                        &count, err));
    pthread_mutex_lock(&leases->mutex);
    for (size_t i = 0; i < count; i++)
        queue_removal(leases, &rows[i]);
    pthread_mutex_unlock(&leases->mutex);
    return STATUS_OK;
}

static void *run(void *argument)
{
    struct leases *leases = argument;

    pthread_mutex_lock(&leases->mutex);
    while (!leases->closing) {
        struct arena arena = {0};
        struct error err;
        int64_t next_ms;

        if (leases->due_ms > clock_now_ms()) {
            clock_wait(&leases->changed, &leases->mutex, leases->due_ms);
            continue;
        }
        leases->due_ms = NEVER;
        pthread_mutex_unlock(&leases->mutex);
        if (remove_due(leases, &arena, &next_ms, &err) != STATUS_OK) {
            log_warning("cannot remove fresh views: %s", err.message);
            next_ms = clock_now_ms() + RETRY_MS;
        }
        arena_release(&arena);
        pthread_mutex_lock(&leases->mutex);
        leases->due_ms = MIN(leases->due_ms, next_ms);
    }
    pthread_mutex_unlock(&leases->mutex);
    return NULL;
}

static enum status recover(struct database *state, struct registry *registry, struct error *err)
{
    struct arena arena = {0};
    struct fresh_row *rows;
    size_t count;
    enum status status = fresh_rows_recover(state, &arena, &rows, &count, err);

    for (size_t i = 0; status == STATUS_OK && i < count; i++)
        pins_add_until(registry, rows[i].uuid, rows[i].snapshot_id, rows[i].until_ms);
    arena_release(&arena);
    return status;
}

enum status leases_open(struct database *state, struct registry *registry, int64_t retention_ms,
                        struct leases **out, struct error *err)
{
    TRY(recover(state, registry, err));
    struct leases *leases = *out = memory_zeroed(sizeof *leases);

    *leases = (struct leases){.state = state,
                              .registry = registry,
                              .retention_ms = retention_ms,
                              .stop = CANCEL_INIT,
                              .remover = pool_create("lease-removal", 1),
                              .mutex = PTHREAD_MUTEX_INITIALIZER,
                              .changed = PTHREAD_COND_INITIALIZER};
    leases->thread = thread_start("leases", run, leases);
    return STATUS_OK;
}

void leases_set_retention(struct leases *leases, int64_t retention_ms)
{
    leases->retention_ms = retention_ms;
}

void leases_close(struct leases *leases)
{
    cancel_request(&leases->stop);
    pthread_mutex_lock(&leases->mutex);
    leases->closing = true;
    pthread_cond_signal(&leases->changed);
    pthread_mutex_unlock(&leases->mutex);
    pthread_join(leases->thread, NULL);
    pool_destroy(leases->remover);
    arena_release(&leases->searched_arena);
    free(leases);
}
