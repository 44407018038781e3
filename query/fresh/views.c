/* For each table that is being read, a shelf keeps the newest view and the parts that it is made of.
 *
 * Invariants:
 * - One load at a time has a shelf's turn, and only it reads or changes what is on the shelf.
 * - state.db alone says when a folder goes. A view is handed out only once all its folders are leased for the
 *   retention time, so a shelf can be forgotten at any moment. */
#include "query/fresh/views.h"

#include "base/blocking.h"
#include "base/clock.h"
#include "base/metrics.h"
#include "base/text.h"
#include "ingest/read_view.h"
#include "query/fresh/view_files.h"
#include "tables/pins.h"

#include <stdlib.h>

enum {
    MAX_IDLE_SHELVES = 1024
};

struct view_cache_entry {
    struct map_entry by_key;
    struct link idle; /* while it has no user */
    char *key;
    int users;
    bool taken; /* the turn */

    uint64_t ticket; /* drawn before the view's rows were pinned; 0 with no view */
    uint64_t identity;
    struct view_files files;
};

struct views {
    struct fresh_config config;
    struct leases *leases;
    _Atomic uint64_t tickets;
    pthread_mutex_t mutex;
    pthread_cond_t turn_ended;
    struct map shelves;
    struct list idle;
};

struct load {
    struct views *views;
    struct arena *arena;
    struct read_view_source source;
    struct table_name name;
    uint64_t ticket;
    struct read_view read_view;
};

enum status views_open(const struct fresh_config *config, struct views **out, struct error *err)
{
    struct leases *leases;

    TRY(leases_open(config->state, config->registry, config->retention_ms, &leases, err));
    *out = memory_zeroed(sizeof **out);
    **out = (struct views){.config = *config,
                           .leases = leases,
                           .mutex = PTHREAD_MUTEX_INITIALIZER,
                           .turn_ended = PTHREAD_COND_INITIALIZER};
    return STATUS_OK;
}

void views_set_retention(struct views *views, int64_t retention_ms)
{
    leases_set_retention(views->leases, retention_ms);
}

static void forget(struct views *views, struct link *idle)
{
    struct view_cache_entry *shelf = CONTAINER_OF(idle, struct view_cache_entry, idle);

    list_remove(idle);
    map_remove(&views->shelves, &shelf->by_key);
    view_files_clear(&shelf->files);
    free(shelf->key);
    free(shelf);
}

void views_close(struct views *views)
{
    leases_close(views->leases);
    for (struct link *link = views->idle.first, *next; link; link = next) {
        next = link->next;
        forget(views, link);
    }
    free(views);
}

/* Whether it succeeds or not, the caller uses the shelf until leave(). */
static enum status take_turn(struct views *views, const char *key, struct view_cache_entry **out,
                             struct error *err)
{
    enum status status = STATUS_OK;

    pthread_mutex_lock(&views->mutex);
    struct view_cache_entry *shelf =
        MAP_FIND(&views->shelves, bytes_of_text(key), struct view_cache_entry, by_key);

    if (!shelf) {
        shelf = memory_zeroed(sizeof *shelf);
        shelf->key = memory_strdup(key);
        map_add(&views->shelves, &shelf->by_key, bytes_of_text(shelf->key));
    }
    list_remove(&shelf->idle);
    shelf->users++;
    for (int64_t since_us = clock_steady_us(); shelf->taken && status == STATUS_OK;)
        status = blocking_wait(&views->turn_ended, &views->mutex, since_us, err);
    shelf->taken |= status == STATUS_OK;
    pthread_mutex_unlock(&views->mutex);
    *out = shelf;
    return status;
}

static void leave(struct views *views, struct view_cache_entry *shelf, bool had_turn)
{
    pthread_mutex_lock(&views->mutex);
    if (had_turn)
        shelf->taken = false;
    if (--shelf->users == 0)
        list_append(&views->idle, &shelf->idle);
    if (views->idle.count > MAX_IDLE_SHELVES)
        forget(views, views->idle.first);
    pthread_cond_broadcast(&views->turn_ended);
    pthread_mutex_unlock(&views->mutex);
}

static uint64_t identity_of(const struct table *table, const struct read_view *read_view)
{
    return batches_hash(read_view->batches, read_view->count, catalog_version_of(table->metadata_location));
}

static const struct table *head_of(const struct load *load)
{
    return load->read_view.metadata->configured.table;
}

static enum status read_tail(struct load *load, struct error *err)
{
    load->ticket = ++load->views->tickets;
    struct read_view_source source = load->source;

    return read_view_open(&source, load->arena, load->name, &load->read_view, err);
}

static void hand_out(const struct load *load, const struct view_cache_entry *shelf, struct view *view)
{
    view->metadata_location = arena_strdup(load->arena, shelf->files.metadata_location);
    view->snapshot_id = shelf->files.snapshot_id;
}

/* The rows are pinned before the whole metadata is loaded, so any version that the load finds will do. */
static enum status build(struct load *load, struct view_cache_entry *shelf, struct view *view,
                         struct error *err)
{
    const struct catalog_view *catalog = load->source.catalog;
    struct table *table;

    /* Rows that have come meanwhile are taken along, for the loads that wait behind this one. */
    if (load->ticket < load->views->tickets)
        TRY(read_tail(load, err));
    pins_add(load->source.registry, load->arena, view->uuid, NO_SNAPSHOT, PIN_LOADING);
    TRY(catalog_load(catalog->client, load->arena, load->name, NO_VERSION, &table, err));
    if (!text_equal(table->uuid, view->uuid) || !text_equal(head_of(load)->uuid, view->uuid))
        return error_set(err, STATUS_UNAVAILABLE, "the table has just been replaced by another; try again");
    struct configured_table configured = configured_table_of(load->arena, table, &catalog->layers);
    const char *refusal = catalog_view_manages(catalog, load->name)
                              ? flush_refusal(load->arena, &configured)
                              : "Sinter does not manage the table, and so writes no file for it";

    if (refusal)
        return error_set(err, STATUS_UNSUPPORTED, "%s", refusal);
    TRY(read_view_select(load->arena, table, incarnation_of(table), &load->read_view, err));
    view->metadata_location = table->metadata_location;
    if (load->read_view.count == 0)
        return STATUS_OK;

    struct view_order order = {&load->views->config, load->views->leases, catalog->name,
                               load->name,           &configured,         load->read_view.batches,
                               load->read_view.count};
    shelf->ticket = 0;
    TRY(view_files_write(&shelf->files, load->arena, &order, &view->metadata, err));
    shelf->ticket = load->ticket;
    shelf->identity = identity_of(table, &load->read_view);
    metrics_add(COUNT_FRESH_VIEWS_BUILT, 1);
    hand_out(load, shelf, view);
    return STATUS_OK;
}

/* A view that was pinned after this load began has all that this load must see. */
static enum status serve(struct load *load, struct view_cache_entry *shelf, struct view *view,
                         struct error *err)
{
    if (shelf->ticket == 0 ||
        (shelf->ticket < load->ticket && shelf->identity != identity_of(head_of(load), &load->read_view)))
        return build(load, shelf, view, err);
    enum status status = view_files_renew(&shelf->files, load->views->leases, err);

    if (status == STATUS_OK)
        status = table_file_read(head_of(load)->storage, load->arena, shelf->files.metadata_location,
                                 &view->metadata, err);
    if (status == STATUS_NOT_FOUND) {
        shelf->ticket = 0;
        view_files_clear(&shelf->files);
        return build(load, shelf, view, err);
    }
    TRY(status);
    metrics_add(COUNT_FRESH_VIEWS_REUSED, 1);
    hand_out(load, shelf, view);
    return STATUS_OK;
}

/* An instance that has been fenced off from the log lacks the rows that its successor has acknowledged. */
static enum status get(struct load *load, struct view *view, struct error *err)
{
    TRY(wal_confirm(load->source.wal, err));
    TRY(read_tail(load, err));
    *view = (struct view){.metadata_location = head_of(load)->metadata_location, .uuid = head_of(load)->uuid};
    if (load->read_view.count == 0)
        return STATUS_OK;
    const char *key = arena_printf(load->arena, "%s %s", view->uuid, load->source.catalog->name);
    struct view_cache_entry *shelf;
    enum status status = take_turn(load->views, key, &shelf, err);
    bool has_turn = status == STATUS_OK;

    if (has_turn)
        status = serve(load, shelf, view, err);
    leave(load->views, shelf, has_turn);
    return status;
}

bool views_are_needless(struct views *views, struct arena *arena, const char *uuid)
{
    struct wal *wal = views->config.wal;
    struct error err;

    return !uuid || (wal_report(wal, arena, uuid).rows == 0 && wal_confirm(wal, &err) == STATUS_OK);
}

enum status views_get(struct views *views, struct arena *arena, const struct catalog_view *catalog,
                      struct table_name name, struct view *view, struct error *err)
{
    const struct fresh_config *config = &views->config;
    struct load load = {.views = views,
                        .arena = arena,
                        .source = {config->wal, config->metadata_cache, config->registry, catalog, false},
                        .name = name};
    enum status status = get(&load, view, err);

    if (status == STATUS_OK || status == STATUS_NOT_FOUND)
        return status;
    /* To a client that loads a table, a conflict would mean that it exists already. */
    return error_recast(err, status == STATUS_CONFLICT ? STATUS_UNSUPPORTED : status,
                        "there is no fresh view of %s", table_name_text(arena, name));
}
