/* Lists a catalog, to find the tables that no event has announced and the ones that have gone. A listing that
 * tells each table's version also does the sweep's work. */
#include "tables/runtime.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"

enum {
    PAGE_TABLES = 1000
};
#define RETRY_MS MINUTE_MS

static void check_soon(struct runtime *runtime, int64_t now_ms)
{
    runtime->sweep_ms = 0;
    runtime_reschedule(runtime, now_ms);
}

static void note_page(struct catalog_slot *catalog, struct arena *arena, const struct catalog_page *page)
{
    int64_t now_ms = clock_now_ms();

    for (const struct catalog_entry *entry = page->entries; entry < page->entries + page->count; entry++) {
        struct runtime *runtime = runtime_lookup(catalog->registry, arena, catalog->name, entry->name);

        if (!runtime) {
            check_soon(runtime_add(catalog, entry->name), now_ms);
            continue;
        }
        runtime->listing = catalog->listing;
        if (entry->version != NO_VERSION && entry->version != runtime->record.version)
            runtime_note_outdated(runtime);
        if (entry->version == NO_VERSION || runtime->record.fallback_interval_ms == NEVER)
            continue;
        if (entry->version != runtime->record.version) {
            check_soon(runtime, now_ms);
        } else {
            runtime_postpone_sweep(runtime, now_ms);
            runtime_reschedule(runtime, now_ms);
        }
    }
}

static bool is_within(const char *namespace, const struct strings *outer)
{
    for (size_t i = 0; i < outer->count; i++) {
        size_t size = strlen(outer->items[i]);

        if (strncmp(namespace, outer->items[i], size) == 0 &&
            (!namespace[size] || namespace[size] == NAMESPACE_SEPARATOR))
            return true;
    }
    return false;
}

/* A table is not missing from a namespace that could not be listed. */
static void keep_unlisted(struct catalog_slot *catalog, const struct strings *namespaces)
{
    FOR_EACH_RUNTIME(runtime, catalog->registry)
    {
        if (runtime->catalog == catalog && is_within(runtime_name(runtime).namespace, namespaces))
            runtime->listing = catalog->listing;
    }
}

/* Holds the lock except while it waits on the catalog. STATUS_CANCELLED where the configuration changes under
 * it. *gap tells of the namespaces that could not be listed, and is NULL for a whole listing. */
static enum status list_all(struct catalog_slot *catalog, const struct catalog_view *view,
                            struct arena *arena, const char **gap, struct error *err)
{
    struct registry *registry = catalog->registry;
    struct table_name last, *after = NULL;

    for (bool more = true; more;) {
        struct arena scratch = {0};
        struct catalog_page page;

        pthread_mutex_unlock(&registry->mutex);
        enum status status =
            catalog_list_tables(view->client, &scratch, NULL, after, PAGE_TABLES, &page, err);
        pthread_mutex_lock(&registry->mutex);
        if (registry->stopping || catalog->view != view)
            status = error_set(err, STATUS_CANCELLED, "cancelled");
        more = status == STATUS_OK && page.count == PAGE_TABLES;
        if (status == STATUS_OK && page.count > 0)
            note_page(catalog, &scratch, &page);
        if (status == STATUS_OK && page.failure) {
            keep_unlisted(catalog, &page.unlisted);
            *gap = arena_strdup(arena, page.failure);
        }
        if (more) {
            last = page.entries[page.count - 1].name;
            last = (struct table_name){arena_strdup(arena, last.namespace), arena_strdup(arena, last.table)};
            after = &last;
        }
        arena_release(&scratch);
        TRY(status);
    }
    return STATUS_OK;
}

static enum status list_now(struct catalog_slot *catalog, struct arena *arena, const char **gap,
                            struct error *err)
{
    bool was_owed = catalog->listing_owed;
    int64_t start_ms = clock_now_ms();

    *gap = NULL;
    catalog->listing_owed = false;
    enum status status = list_all(catalog, catalog_view_retain(catalog->view, arena), arena, gap, err);

    if (status == STATUS_OK && !*gap)
        catalog->listed_ms = start_ms;
    else
        catalog->listing_owed |= was_owed;
    return status;
}

enum status discovery_list_now(struct catalog_slot *catalog, struct arena *arena, struct error *err)
{
    const char *gap;

    TRY(list_now(catalog, arena, &gap, err));
    return gap ? error_set(err, STATUS_UNAVAILABLE, "%s", gap) : STATUS_OK;
}

static void discover(struct catalog_slot *catalog, struct arena *arena)
{
    struct registry *registry = catalog->registry;
    const char *gap;
    struct error err;
    LOG_SCOPE((struct log_scope){.catalog = catalog->name});

    catalog->listing++;
    enum status status = list_now(catalog, arena, &gap, &err);
    int64_t now_ms = clock_now_ms(), wait_ms = registry->discovery_interval_ms;

    if (status == STATUS_CANCELLED)
        return;
    const char *problem = status == STATUS_OK ? gap : err.message;

    /* A namespace that keeps failing must not have all the others listed every minute. */
    if (status != STATUS_OK || (gap && !catalog->discovery_error))
        wait_ms = MIN(wait_ms, RETRY_MS);
    if (problem && !text_equal(catalog->discovery_error, problem))
        log_warning("cannot list %scatalog %s: %s", status == STATUS_OK ? "all of " : "", catalog->name,
                    problem);
    memory_replace_text(&catalog->discovery_error, problem);
    catalog->discovery_failed = status != STATUS_OK;
    catalog->discovery_due_ms = MIN(catalog->discovery_due_ms, clock_after(now_ms, wait_ms));
    if (status != STATUS_OK)
        return;
    catalog->discovered_ms = now_ms;
    /* The refresh drops it, having asked for it by name. */
    FOR_EACH_RUNTIME(runtime, registry)
    {
        if (runtime->catalog == catalog && runtime->listing != catalog->listing)
            check_soon(runtime, now_ms);
    }
}

void discovery_run_task(struct task *task)
{
    struct catalog_slot *catalog = CONTAINER_OF(task, struct catalog_slot, discovery);
    struct registry *registry = catalog->registry;
    struct arena arena = {0};

    pthread_mutex_lock(&registry->mutex);
    if (catalog->view && !registry->stopping)
        discover(catalog, &arena);
    catalog->discovering = false;
    registry_wake_by(registry, catalog->discovery_due_ms);
    pthread_mutex_unlock(&registry->mutex);
    arena_release(&arena);
}
