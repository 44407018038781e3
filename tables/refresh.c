#include "tables/refresh.h"

#include "base/blocking.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/metrics.h"
#include "base/random.h"
#include "base/reservation.h"
#include "base/text.h"
#include "formats/iceberg/locations.h"
#include "tables/runtime.h"

/* An event may outrun its commit, and is followed up after each of these waits. */
static const int64_t outrun_waits_ms[] = {100, 400, 1500, 5000, 15000};

#define UNREADABLE_RETRY_MS (5 * MINUTE_MS)
#define MAX_FAILURE_WAIT_MS (5 * MINUTE_MS)

/* A table rests between refreshes for twice as long as one takes, so that a burst of events coalesces. */
#define MAX_REST_MS (5 * SECOND_MS)
enum {
    REST_AFTER_MISS_MS = 10,
    LONG_WAIT_US = 100 * 1000, /* for another refresh of the table */
};

struct refresh {
    struct arena arena;
    const struct catalog_view *view;
    struct table_name name;
    enum refresh_depth depth;
    enum awaited awaited;
    int64_t awaited_value;
    int64_t cause_us;
    struct table_record record; /* as it was, and then as it is to be */
    bool jobs_stopped;
    bool takes_committed;
    bool completes_imports;
    struct committed_metadata *committed;
    bool loaded;
    bool changed;
    bool found_awaited;
    bool namesake; /* another table now has the name */
};

/* Figures are kept, since they still describe the snapshot that they name. */
static void block(struct refresh *refresh, enum reason reason, const char *message, int64_t now_ms)
{
    struct evaluation *evaluation = &refresh->record.evaluation;

    evaluation->reason = reason;
    evaluation->explanation = arena_strdup(&refresh->arena, message);
    evaluation->pending_count = 0;
    evaluation->pending = bytes_of(NULL, 0);
    evaluation->due_ms = reason == REASON_UNREADABLE_METADATA ? now_ms + UNREADABLE_RETRY_MS : NEVER;
    refresh->record.writer_wait = writer_wait_none(refresh->record.writer_wait.memory);
    for (size_t i = 0; i < HOUSEKEEPING_TYPE_COUNT; i++)
        refresh->record.housekeeping[i].interval_s = 0;
}

static const char *outside_data_folder(struct arena *arena, const struct table *table)
{
    const char *folder = table->location ? location_of_data_folder(arena, table) : NULL;

    return folder && !path_within(table->location, folder) ? folder : NULL;
}

/* Brings the record's imports up to this version. Only a refresh that is made for them fails on them. */
static enum status follow_imports(struct refresh *refresh, const struct table *table, const char *scanned,
                                  struct error *err)
{
    struct imports *imports = &refresh->record.imports;
    bool required = refresh->depth == REFRESH_IMPORTS;
    /* A whole history that is unread waits until a job needs it. */
    bool keeps_up = refresh->completes_imports && imports->complete;
    struct error failure;

    imports_update(&refresh->arena, imports, table, scanned);
    if (imports->complete || !(required || keeps_up))
        return STATUS_OK;
    enum status status = imports_complete(&refresh->arena, imports, table, &failure);

    /* Nothing more can be learned of encrypted manifests, or of ones in a storage that Sinter lacks. */
    imports->complete |= status == STATUS_UNSUPPORTED;
    if (imports->complete || !required)
        return STATUS_OK;
    *err = failure;
    return status;
}

static enum status evaluate_table(struct refresh *refresh, const struct table *table, int64_t now_ms,
                                  struct error *err)
{
    struct table_record *record = &refresh->record;

    left_alone_find_repaired(table, refresh->depth >= REFRESH_LOAD);
    struct configured_table configured = configured_table_of(&refresh->arena, table, &refresh->view->layers);
    uint64_t version = catalog_version_of(table->metadata_location);
    struct evaluation result;
    const char *outside_folders;

    refresh->changed = version != record->version;
    refresh->found_awaited = refresh->awaited == AWAIT_SNAPSHOT
                                 ? configured.readable && table_snapshot(table, refresh->awaited_value)
                             : refresh->awaited == AWAIT_VERSION ? version == (uint64_t)refresh->awaited_value
                                                                 : refresh->changed;
    refresh->namesake = record->uuid && !text_equal(record->uuid, table->uuid);
    if (refresh->namesake) {
        record->evaluation = (struct evaluation){.snapshot_id = NO_SNAPSHOT};
        record->writer_wait = (struct writer_wait){0};
        record->imports = NO_IMPORTS;
    } else if (record->location && table->location && !text_equal(record->location, table->location)) {
        imports_note_move(&refresh->arena, &record->imports, table, record->location);
    }
    record->version = version;
    record->uuid = table->uuid;
    record->location = table->location;
    record->data_folder = outside_data_folder(&refresh->arena, table);
    record->fallback_interval_ms = configured.settings.fallback_interval_ms;
    record->min_plan_interval_ms = configured.settings.min_plan_interval_ms;
    TRY(evaluate(&refresh->arena, &configured, &record->evaluation,
                 refresh->depth == REFRESH_RESCAN ? READ_AGAIN : USE_CACHE, now_ms, &result, &outside_folders,
                 err));
    record->writer_wait = writer_wait_assess(&refresh->arena, &configured, &record->evaluation, &result,
                                             &record->writer_wait, refresh->jobs_stopped, now_ms);
    record->evaluation = result;
    housekeeping_assess(&configured, &result, now_ms, record->housekeeping);
    if (writer_wait_holds_manifests(record->writer_wait.kind))
        record->housekeeping[HOUSEKEEPING_MANIFESTS].due_ms =
            NEVER; /* until the refresh that ends the wait */
    if (table->location)
        return follow_imports(refresh, table, outside_folders, err);
    record->imports.complete = true;
    return STATUS_OK;
}

/* What can be read of a damaged table counts. It is read again once the table is whole. */
static enum status follow_damaged_imports(struct refresh *refresh, const struct table *table,
                                          struct error *err)
{
    struct imports *imports = &refresh->record.imports, before = *imports;

    if (!table || !table->location) {
        imports->complete = true;
        return STATUS_OK;
    }
    TRY(follow_imports(refresh, table, NULL, err));
    imports->head_id = before.head_id;
    imports->other_heads = before.other_heads;
    return STATUS_OK;
}

/* The table is whole, and other engines may be reading files that it has imported. So those stay unknown. */
static enum status block_as_too_large(struct refresh *refresh, int64_t now_ms, const struct error *refusal)
{
    block(refresh, REASON_UNREADABLE_METADATA, refusal->message, now_ms);
    refresh->record.imports.complete = false;
    return refresh->depth == REFRESH_IMPORTS ? refusal->status : STATUS_OK;
}

/* False where only a load will do. */
static bool evaluate_committed(struct refresh *refresh, int64_t now_ms)
{
    const struct committed_metadata *committed = refresh->committed;
    struct table_record before = refresh->record;
    struct error err;

    if (!committed || !refresh->takes_committed ||
        (before.version != NO_VERSION && !committed_metadata_follows(committed, before.version)))
        return false;
    refresh->loaded = evaluate_table(refresh, committed->table, now_ms, &err) == STATUS_OK;
    if (!refresh->loaded) {
        refresh->record = before;
        return false;
    }
    refresh->record.config_hash = refresh->view->hash;
    refresh->record.evaluated_ms = now_ms;
    return true;
}

static void release_committed(void *committed)
{
    committed_metadata_free(committed);
}

/* Runs without the lock. */
static enum status look(struct refresh *refresh, struct error *err)
{
    struct table_record *record = &refresh->record;
    int64_t now_ms = clock_now_ms();
    bool lacks_imports = refresh->depth == REFRESH_IMPORTS && !record->imports.complete;
    bool must_load = refresh->depth >= REFRESH_LOAD || lacks_imports ||
                     writer_wait_is_outdated(&record->writer_wait, refresh->jobs_stopped) ||
                     record->config_hash != refresh->view->hash || table_record_due_ms(record) <= now_ms ||
                     record->evaluation.reason == REASON_UNREADABLE_METADATA ||
                     record->evaluation.reason == REASON_READ_ONLY_CATALOG;
    struct table *table;

    if (evaluate_committed(refresh, now_ms))
        return STATUS_OK;
    enum status status = catalog_load(refresh->view->client, &refresh->arena, refresh->name,
                                      must_load ? NO_VERSION : record->version, &table, err);

    if (status == STATUS_OK && !table) {
        refresh->found_awaited = refresh->awaited == AWAIT_VERSION
                                     ? record->version == (uint64_t)refresh->awaited_value
                                     : refresh->awaited == AWAIT_SNAPSHOT &&
                                           record->evaluation.snapshot_id == refresh->awaited_value;
        return STATUS_OK;
    }
    if (status == STATUS_OK)
        status = evaluate_table(refresh, table, now_ms, err);
    else
        table = NULL;
    bool is_too_large = status != STATUS_OK && (err->cause == CAUSE_TOO_LARGE || reservation_never_fits(err));

    if (is_too_large && !table) {
        status = block_as_too_large(refresh, now_ms, err);
    } else if (status == STATUS_CORRUPT || status == STATUS_UNSUPPORTED || is_too_large) {
        bool elsewhere = status == STATUS_UNSUPPORTED && strstr(err->message, STORAGE_NO_BACKEND);

        block(refresh, elsewhere ? REASON_UNSUPPORTED_STORAGE : REASON_UNREADABLE_METADATA, err->message,
              now_ms);
        status = follow_damaged_imports(refresh, table, err);
    }
    refresh->loaded = status == STATUS_OK;
    record->config_hash = refresh->view->hash;
    record->evaluated_ms = now_ms;
    return status;
}

/* Jobs and events have gone on changing the runtime's own record, so their members are taken from it. */
static void keep_result(struct runtime *runtime, struct refresh *refresh)
{
    struct table_record *next = &refresh->record;
    const struct table_record *now = &runtime->record;
    bool has_new_problems =
        next->evaluation.problems && !text_equal(next->evaluation.problems, now->evaluation.problems);

    if (reason_blocks(next->evaluation.reason) &&
        !text_equal(next->evaluation.explanation, now->evaluation.explanation))
        log_warning("the table is blocked: %s", next->evaluation.explanation);
    else if (has_new_problems)
        log_warning("the table has problems with its properties or files; sinter explain lists them");
    next->marked = now->marked;
    next->writer_wait.memory.statement_began_ms =
        refresh->namesake ? 0 : now->writer_wait.memory.statement_began_ms;
    next->planned_ms = refresh->namesake ? 0 : now->planned_ms;
    next->backoff = refresh->namesake ? (struct backoff){0} : now->backoff;
    for (size_t i = 0; i < HOUSEKEEPING_TYPE_COUNT; i++) {
        struct housekeeping_timing timing =
            refresh->namesake ? (struct housekeeping_timing){0} : now->housekeeping[i];

        timing.interval_s = next->housekeeping[i].interval_s;
        timing.due_ms = next->housekeeping[i].due_ms;
        next->housekeeping[i] = timing;
    }
    runtime_assign(runtime, next);
    runtime_save(runtime);
}

static void want_again(struct runtime *runtime, const struct refresh *refresh, int64_t at_ms)
{
    runtime->wants = true;
    runtime->lane = refresh->awaited ? LANE_RECHECK : LANE_SWEEP;
    runtime->not_before_ms = MAX(at_ms, runtime->rested_ms);
    runtime->awaited = (uint8_t)refresh->awaited;
    runtime->awaited_value = refresh->awaited_value;
    runtime->tries = (uint8_t)MIN(runtime->tries + 1, UINT8_MAX);
}

static void conclude(struct runtime *runtime, struct refresh *refresh, const struct error *failure,
                     int64_t elapsed_us)
{
    int64_t now_ms = clock_now_ms();

    if (failure && !text_equal(runtime->refresh_error, failure->message))
        log_warning("cannot refresh the table: %s", failure->message);
    memory_replace_text(&runtime->refresh_error, failure ? failure->message : NULL);
    runtime->denied = failure && failure->denied;
    runtime->was_cut_short = failure && (reservation_was_refused(failure) || blocking_is_interrupted());
    if (refresh->loaded)
        keep_result(runtime, refresh);
    if (refresh->awaited || refresh->changed)
        runtime->missed = failure || !refresh->changed;
    runtime->rested_ms =
        now_ms + CLAMP(elapsed_us / 500, runtime->missed ? REST_AFTER_MISS_MS : 0, MAX_REST_MS);
    runtime_postpone_sweep(runtime, now_ms);

    if (runtime->wants)
        runtime->not_before_ms = runtime->rested_ms;
    else if (failure)
        want_again(runtime, refresh, now_ms + MIN(SECOND_MS << MIN(runtime->tries, 20), MAX_FAILURE_WAIT_MS));
    else if (refresh->awaited && !refresh->found_awaited && runtime->tries < COUNT_OF(outrun_waits_ms))
        want_again(runtime, refresh, now_ms + outrun_waits_ms[runtime->tries]);
    else
        runtime->tries = 0;
    /* An event that arrived meanwhile has set a later time. */
    if (runtime->record.evaluation.pending_count > 0 || failure)
        runtime->cause_us = refresh->cause_us;
    else if (!runtime->wants)
        runtime->cause_us = 0;
}

/* Takes the lock and leaves it held, but releases it meanwhile. The caller holds the runtime. */
static enum status run(struct runtime *runtime, struct refresh *refresh, struct error *err)
{
    struct registry *registry = runtime->catalog->registry;
    int64_t start_us = clock_steady_us();
    LOG_SCOPE(table_log_scope(runtime->catalog->name, runtime_name(runtime), NULL));

    refresh->view = catalog_view_retain(runtime->catalog->view, &refresh->arena);
    refresh->name = runtime_name(runtime);
    refresh->record = table_record_copy(&refresh->arena, &runtime->record);
    refresh->jobs_stopped = wait_reason_stops_jobs(runtime_wait_reason(runtime, clock_now_ms()).kind);
    refresh->awaited = runtime->awaited;
    refresh->awaited_value = runtime->awaited_value;
    refresh->cause_us = runtime->cause_us ? runtime->cause_us : start_us;
    refresh->committed = runtime->committed;
    arena_defer(&refresh->arena, release_committed, refresh->committed);
    runtime->committed = NULL;
    bool was_outdated = runtime->outdated;

    refresh->completes_imports = registry->completes_imports;
    runtime->outdated = false;
    runtime->refreshing = true;
    runtime->wants = false;
    runtime->awaited = AWAIT_NOTHING;
    /* A table with work pending can get its job during this refresh, and that job needs the cause. */
    if (runtime->record.evaluation.pending_count == 0)
        runtime->cause_us = 0;
    if (runtime->place == PLACE_LANE) {
        list_remove(&runtime->refresh.link);
        runtime->place = PLACE_NONE;
    }
    pthread_mutex_unlock(&registry->mutex);

    enum status status = look(refresh, err);
    int64_t elapsed_us = clock_steady_us() - start_us;

    metrics_observe(TIME_REFRESH, elapsed_us);
    pthread_mutex_lock(&registry->mutex);
    runtime->refreshing = false;
    runtime->outdated |= (was_outdated || refresh->changed) && status != STATUS_OK;
    pthread_cond_broadcast(&registry->refreshed);
    if (runtime->dropped)
        return status;
    /* An event since the look-up may be of the table's creation. */
    if (status == STATUS_NOT_FOUND && !runtime->wants) {
        runtime_drop(runtime);
        return status;
    }
    if (status != STATUS_NOT_FOUND)
        conclude(runtime, refresh, status == STATUS_OK ? NULL : err, elapsed_us);
    runtime_note_if_behind(runtime);
    runtime_reschedule(runtime, clock_now_ms());
    return status;
}

/* Many tables of a storage that does not answer wait on a timer, rather than each on a thread. */
static bool postpone(struct runtime *runtime)
{
    const char *location = runtime->record.location;
    int64_t wait_ms = location && !runtime->committed
                          ? storage_postponement_ms(catalog_storage(runtime->catalog->view->client), location)
                          : 0;
    int64_t now_ms = clock_now_ms();

    if (wait_ms == 0)
        return false;
    runtime->not_before_ms = now_ms + wait_ms / 2 + random_below(wait_ms / 2);
    runtime_reschedule(runtime, now_ms);
    return true;
}

void refresh_run_task(struct task *task)
{
    struct runtime *runtime = CONTAINER_OF(task, struct runtime, refresh);
    struct registry *registry = runtime->catalog->registry;
    struct refresh refresh = {.depth = REFRESH_IF_CHANGED, .takes_committed = true};
    struct error err;

    pthread_mutex_lock(&registry->mutex);
    runtime->place = PLACE_NONE;
    /* A refresh on another thread has served this one, or will queue it again. */
    if (runtime->wants && !runtime->refreshing && !runtime->dropped && !registry->stopping &&
        !postpone(runtime))
        run(runtime, &refresh, &err);
    runtime_release(runtime);
    pthread_mutex_unlock(&registry->mutex);
    arena_release(&refresh.arena);
}

/* Holds the lock before and after. The thread counts as blocked throughout, so that its owner can tell for
 * how long. */
static enum status wait_long_for_other_refresh(struct runtime *runtime, int64_t since_us, struct error *err)
{
    struct registry *registry = runtime->catalog->registry;
    enum status status = STATUS_OK;

    pthread_mutex_unlock(&registry->mutex);
    blocking_begin();
    pthread_mutex_lock(&registry->mutex);
    while (runtime->refreshing && status == STATUS_OK)
        status = blocking_wait(&registry->refreshed, &registry->mutex, since_us, err);
    pthread_mutex_unlock(&registry->mutex);
    blocking_end();
    pthread_mutex_lock(&registry->mutex);
    return status;
}

enum status runtime_refresh(struct runtime *runtime, enum refresh_depth depth, struct error *err)
{
    struct registry *registry = runtime->catalog->registry;
    struct refresh refresh = {.depth = depth};
    enum status status = STATUS_OK;

    pthread_mutex_lock(&registry->mutex);
    for (int64_t since_us = clock_steady_us(); runtime->refreshing && status == STATUS_OK;) {
        if (clock_steady_us() - since_us < LONG_WAIT_US)
            status = blocking_wait(&registry->refreshed, &registry->mutex, since_us, err);
        else
            status = wait_long_for_other_refresh(runtime, since_us, err);
    }
    if (status != STATUS_OK)
        error_wrap(err, "another refresh of the table is under way");
    else if (runtime->dropped)
        status = error_set(err, STATUS_NOT_FOUND, "catalog %s has no table %s", runtime->catalog->name,
                           table_name_text(&refresh.arena, runtime_name(runtime)));
    else
        status = run(runtime, &refresh, err);
    pthread_mutex_unlock(&registry->mutex);
    arena_release(&refresh.arena);
    return status;
}
