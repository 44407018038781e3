/* Discovery lists a catalog, to find the tables that no event has announced and the ones that have gone.
 *
 * An SQL catalog's listing has every table's metadata location, so it finds new, changed and dropped tables,
 * loads no other, and does the sweep's work too. A REST catalog's listing has only names.
 *
 * A catalog has one discovery at a time, but a job that is about to delete files may list it as well. Each
 * discovery has a number, which a listing writes into every runtime that it sees. A runtime that is left with
 * an older number is checked, and only that refresh drops it.
 *
 * These functions are called with the registry's lock, and release it for the catalog's calls, between slices
 * and for logging. Each time they get it back, the service may be stopping or the catalog may have a new
 * view. They then give up with STATUS_CANCELLED. A new view starts a new discovery. */
#include "tables/runtime.h"

#include "base/clock.h"
#include "base/fault.h"
#include "base/log.h"
#include "base/text.h"

#include <unistd.h>

enum {
    PAGE_TABLES = 1000,
    TABLES_PER_YIELD = 100, /* see thread_yield() */
};
#define RETRY_MS MINUTE_MS

/* A page takes about 3 ms of processor time. Without a rest a long listing fills a core, and on a machine
 * with two, more posts then wait for several milliseconds. */
#define REST_AFTER_PAGE_US 2000

struct listing {
    struct catalog_slot *catalog;
    const struct catalog_view *view;
    struct arena *arena;
    const char *partial_failure; /* tells of the namespaces that could not be listed, or is NULL */
};

static struct listing listing_of(struct catalog_slot *catalog, struct arena *arena)
{
    return (struct listing){catalog, catalog_view_retain(catalog->view, arena), arena, NULL};
}

static bool is_cancelled(const struct listing *listing)
{
    return listing->catalog->registry->stopping || listing->catalog->view != listing->view;
}

static enum status check_cancelled(const struct listing *listing, struct error *err)
{
    return is_cancelled(listing) ? error_set(err, STATUS_CANCELLED, "cancelled") : STATUS_OK;
}

static void check_soon(struct runtime *runtime, int64_t now_ms)
{
    runtime->sweep_ms = 0;
    runtime_reschedule(runtime, now_ms);
}

static void note_table(struct catalog_slot *catalog, struct arena *arena, const struct catalog_entry *entry,
                       int64_t now_ms)
{
    struct runtime *runtime = runtime_lookup(catalog->registry, arena, catalog->name, entry->name);

    if (!runtime) {
        check_soon(runtime_add(catalog, entry->name), now_ms);
        return;
    }
    runtime->listing = catalog->listing;
    if (entry->version == NO_VERSION)
        return;
    bool has_changed = entry->version != runtime->record.version;

    if (has_changed)
        runtime_note_outdated(runtime);
    /* A table whose sweep is turned off is refreshed only by events. */
    if (runtime->record.fallback_interval_ms == NEVER)
        return;
    if (has_changed) {
        check_soon(runtime, now_ms);
    } else {
        runtime_postpone_sweep(runtime, now_ms);
        runtime_reschedule(runtime, now_ms);
    }
}

static bool is_within(const char *namespace, const struct strings *outer)
{
    for (size_t i = 0; i < outer->count; i++) {
        size_t size = strlen(outer->items[i]);

        if (strncmp(namespace, outer->items[i], size) != 0)
            continue;
        if (namespace[size] == '\0' || namespace[size] == NAMESPACE_SEPARATOR)
            return true;
    }
    return false;
}

/* A table does not count as missing if its namespace could not be listed. */
static void keep_unlisted(const struct listing *listing, const struct strings *namespaces)
{
    struct catalog_slot *catalog = listing->catalog;
    struct runtime_scan scan;

    runtime_scan_begin(&scan, catalog->registry);
    for (struct runtime *runtime; (runtime = runtime_scan_next(&scan)) && !is_cancelled(listing);) {
        if (runtime->catalog == catalog && is_within(runtime_name(runtime).namespace, namespaces))
            runtime->listing = catalog->listing;
    }
    runtime_scan_end(&scan);
}

/* Lets others have the lock, and then this core. */
static void give_way(struct registry *registry)
{
    registry_yield(registry);
    registry_unlock(registry);
    thread_yield();
    registry_lock(registry);
}

/* A REST catalog comes as a single page, however many tables it has. */
static enum status note_page(struct listing *listing, struct arena *scratch, const struct catalog_page *page,
                             struct error *err)
{
    for (size_t first = 0; first < page->count; first += TABLES_PER_YIELD) {
        size_t end = MIN(first + TABLES_PER_YIELD, page->count);
        int64_t now_ms = clock_now_ms();

        for (size_t i = first; i < end; i++)
            note_table(listing->catalog, scratch, &page->entries[i], now_ms);
        give_way(listing->catalog->registry);
        TRY(check_cancelled(listing, err));
    }
    if (page->failure) {
        keep_unlisted(listing, &page->unlisted);
        listing->partial_failure = arena_strdup(listing->arena, page->failure);
    }
    return check_cancelled(listing, err);
}

/* Lists the page that follows *after, or the first if that has no table. Leaves the place of the next page in
 * *after, and no table there at the end. Unlike the others, this is called without the lock. */
static enum status list_page(struct listing *listing, struct table_name *after, struct error *err)
{
    struct registry *registry = listing->catalog->registry;
    struct arena scratch = {0};
    struct catalog_page page;
    enum status status = catalog_list_tables(listing->view->client, &scratch, NULL,
                                             after->table ? after : NULL, PAGE_TABLES, &page, err);

    registry_lock(registry);
    if (check_cancelled(listing, err) != STATUS_OK)
        status = STATUS_CANCELLED;
    if (status == STATUS_OK)
        status = note_page(listing, &scratch, &page, err);
    registry_unlock(registry);

    *after = (struct table_name){0};
    if (status == STATUS_OK && page.count == PAGE_TABLES) {
        struct table_name last = page.entries[page.count - 1].name;

        after->namespace = arena_strdup(listing->arena, last.namespace);
        after->table = arena_strdup(listing->arena, last.table);
    }
    arena_release(&scratch);
    return status;
}

static enum status list_catalog(struct listing *listing, struct error *err)
{
    struct catalog_slot *catalog = listing->catalog;
    bool was_needed = catalog->needs_listing;
    int64_t start_ms = clock_now_ms();
    struct table_name after = {0};

    catalog->needs_listing = false;
    registry_unlock(catalog->registry);
    enum status status = list_page(listing, &after, err);

    while (after.table) {
        usleep(REST_AFTER_PAGE_US);
        status = list_page(listing, &after, err);
    }
    registry_lock(catalog->registry);

    if (check_cancelled(listing, err) != STATUS_OK)
        status = STATUS_CANCELLED;
    if (status == STATUS_OK && !listing->partial_failure)
        catalog->listed_ms = start_ms;
    else
        catalog->needs_listing |= was_needed;
    return status;
}

enum status discovery_list_now(struct catalog_slot *catalog, struct arena *arena, struct error *err)
{
    struct listing listing = listing_of(catalog, arena);

    TRY(list_catalog(&listing, err));
    if (listing.partial_failure)
        return error_set(err, STATUS_UNAVAILABLE, "%s", listing.partial_failure);
    return STATUS_OK;
}

/* The refresh asks for the table by its name, and drops it if it is really gone. */
static void check_missing(const struct listing *listing, int64_t now_ms)
{
    struct catalog_slot *catalog = listing->catalog;
    struct runtime_scan scan;

    runtime_scan_begin(&scan, catalog->registry);
    for (struct runtime *runtime; (runtime = runtime_scan_next(&scan)) && !is_cancelled(listing);) {
        if (runtime->catalog == catalog && runtime->listing != catalog->listing)
            check_soon(runtime, now_ms);
    }
    runtime_scan_end(&scan);
}

static void log_problem(const struct catalog_slot *catalog, const char *problem, bool is_partial)
{
    registry_unlock(catalog->registry);
    log_warning("cannot list %scatalog %s: %s", is_partial ? "all of " : "", catalog->name, problem);
    registry_lock(catalog->registry);
}

static void discover(struct catalog_slot *catalog, struct arena *arena)
{
    struct listing listing = listing_of(catalog, arena);
    struct error err;
    LOG_SCOPE((struct log_scope){.catalog = catalog->name});

    catalog->listing++;
    enum status status = list_catalog(&listing, &err);

    if (status == STATUS_OK)
        status = fault_point("discovery.listed", &err);
    if (status == STATUS_CANCELLED)
        return;
    bool failed = status != STATUS_OK;
    const char *problem = failed ? err.message : listing.partial_failure;

    if (problem && !text_equal(catalog->discovery_error, problem))
        log_problem(catalog, problem, !failed);
    if (is_cancelled(&listing))
        return;
    int64_t now_ms = clock_now_ms();
    int64_t wait_ms = catalog->registry->discovery_interval_ms;
    /* A namespace that keeps failing must not have all the others listed every minute. */
    bool is_first_problem = problem && !catalog->discovery_error;

    if (failed || is_first_problem)
        wait_ms = MIN(wait_ms, RETRY_MS);
    memory_replace_text(&catalog->discovery_error, problem);
    catalog->discovery_failed = failed;
    catalog->discovery_due_ms = MIN(catalog->discovery_due_ms, clock_after(now_ms, wait_ms));
    if (failed)
        return;
    catalog->discovered_ms = now_ms;
    check_missing(&listing, now_ms);
}

void discovery_run_task(struct task *task)
{
    struct catalog_slot *catalog = CONTAINER_OF(task, struct catalog_slot, discovery);
    struct registry *registry = catalog->registry;
    struct arena arena = {0};

    registry_lock(registry);
    if (catalog->view && !registry->stopping)
        discover(catalog, &arena);
    catalog->discovering = false;
    registry_wake_by(registry, catalog->discovery_due_ms);
    registry_unlock(registry);
    arena_release(&arena);
}
