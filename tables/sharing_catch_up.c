/* Before files are deleted: listing the catalogs where that is cheap or necessary, and refreshing the tables
 * whose imports the registry does not know in full. */
#include "tables/sharing.h"

#include "base/clock.h"
#include "base/parallel.h"
#include "tables/refresh.h"
#include "tables/runtime.h"

#include <stdlib.h>

enum {
    /* A catalog is small up to these many tables. */
    MAX_TABLES_LISTED = 1000, /* SQL: one query tells every table's version */
    MAX_TABLES_CHECKED = 100, /* REST: one request for each table */
    /* A larger one's listing is reused for a millisecond per this many tables, which keeps listings to about
     * a fiftieth of one core. */
    TABLES_PER_MS = 10,
    REFRESH_WIDTH = 4,
};

struct catch_up_work {
    struct arena arena;
    struct registry *registry;
    const struct file_owner *owner;
    enum catch_up depth;
    struct cancel *cancel;
    struct runtime **tables; /* to refresh */
    size_t table_count;
};

enum status runtime_wrap_sharing_error(const struct runtime *runtime, struct error *err)
{
    struct arena arena = {0};

    if (err->status != STATUS_CANCELLED)
        error_wrap(err, "cannot tell whether %s.%s shares this table's files", runtime->key,
                   table_name_text(&arena, runtime_name(runtime)));
    arena_release(&arena);
    return err->status;
}

static bool is_own(const struct catch_up_work *work, const struct catalog_slot *catalog)
{
    return strcmp(catalog->name, work->owner->catalog->name) == 0;
}

static bool must_be_whole(const struct catch_up_work *work, const struct catalog_slot *catalog)
{
    return work->depth == CATCH_UP_WHOLE && is_own(work, catalog);
}

static bool is_sql(const struct catalog_slot *catalog)
{
    return catalog_applies_commits_here(catalog->view->client);
}

static bool is_small(const struct catalog_slot *catalog)
{
    return catalog->table_count <= (is_sql(catalog) ? MAX_TABLES_LISTED : MAX_TABLES_CHECKED);
}

static bool is_listing_due(const struct catch_up_work *work, const struct catalog_slot *catalog)
{
    bool is_undiscovered = catalog->listed_ms == 0 && work->registry->discovery_interval_ms != NEVER &&
                           !catalog->discovery_error;
    bool is_wanted = must_be_whole(work, catalog) || (is_sql(catalog) && work->depth != CATCH_UP_QUICK);
    bool is_recent =
        llabs(clock_now_ms() - catalog->listed_ms) < (int64_t)catalog->table_count / TABLES_PER_MS;

    return is_small(catalog) || catalog->needs_listing || is_undiscovered || (is_wanted && !is_recent);
}

/* Holds the lock except while it waits on the catalog. */
static enum status list_if_due(struct catch_up_work *work, struct catalog_slot *catalog, struct error *err)
{
    /* A REST catalog may let Sinter load tables and not list them. */
    bool required = must_be_whole(work, catalog) || (is_sql(catalog) && is_own(work, catalog));

    if (!is_listing_due(work, catalog) || (!required && catalog_is_down(catalog->view->client)))
        return STATUS_OK;
    if (discovery_list_now(catalog, &work->arena, err) == STATUS_OK || !required)
        return STATUS_OK;
    return error_recast(err, STATUS_UNAVAILABLE, "looking for other tables that share this one's files");
}

/* A table that Sinter may not read, or has never been able to, must not stop all deletion for good. What
 * Sinter last saw of it stands. A refresh that Sinter itself cut short is no such case, since the table is
 * there to be read. */
static bool is_unreadable(const struct catch_up_work *work, const struct runtime *runtime)
{
    const struct catalog_slot *catalog = runtime->catalog;

    if (runtime->was_cut_short)
        return false;
    if (runtime->record.location)
        return runtime->denied;
    return runtime->refresh_error && !must_be_whole(work, catalog) && !catalog_is_down(catalog->view->client);
}

static void add_table(struct catch_up_work *work, struct runtime *runtime)
{
    if (file_owner_is(work->owner, runtime->key, runtime_name(runtime)) || is_unreadable(work, runtime))
        return;
    runtime_retain_locked(runtime, &work->arena);
    *ARENA_PUSH(&work->arena, work->tables, work->table_count) = runtime;
}

/* A REST listing does not tell which tables have changed, so each has to be asked for. */
static void add_all_tables(struct catch_up_work *work, const struct catalog_slot *catalog)
{
    for (struct link *link = catalog->examined.first; link; link = link->next)
        add_table(work, CONTAINER_OF(link, struct runtime, by_examination));
}

static enum status find_tables(struct catch_up_work *work, struct error *err)
{
    struct registry *registry = work->registry;

    registry->completes_imports = true;
    for (size_t i = 0; i < registry->catalog_count; i++) {
        if (registry->catalogs[i]->view)
            TRY(list_if_due(work, registry->catalogs[i], err));
    }
    for (struct link *link = registry->unexamined.first; link; link = link->next)
        add_table(work, CONTAINER_OF(link, struct runtime, by_examination));
    for (size_t i = 0; i < registry->catalog_count; i++) {
        const struct catalog_slot *catalog = registry->catalogs[i];
        bool is_small_rest = catalog->view && !is_sql(catalog) && is_small(catalog);

        if (is_small_rest && !catalog_is_down(catalog->view->client))
            add_all_tables(work, catalog);
    }
    return STATUS_OK;
}

static enum status refresh_one(void *context, size_t index, struct error *err)
{
    const struct catch_up_work *work = context;
    struct runtime *runtime = work->tables[index];

    TRY(cancel_check(work->cancel, err));
    if (runtime_refresh(runtime, REFRESH_IMPORTS, err) == STATUS_OK)
        return STATUS_OK;
    registry_lock(work->registry);
    /* The failure does not matter for a table that is gone, or that is examined and was only being checked.
     */
    bool is_unexamined = runtime->by_examination.list == &work->registry->unexamined;
    bool is_forbidden = runtime->denied && is_unreadable(work, runtime);
    bool is_unknown = is_unexamined && !is_forbidden;
    registry_unlock(work->registry);

    return is_unknown ? runtime_wrap_sharing_error(runtime, err) : STATUS_OK;
}

static enum status catch_up_once(struct catch_up_work work, struct error *err)
{
    registry_lock(work.registry);
    enum status status = find_tables(&work, err);
    registry_unlock(work.registry);

    if (status == STATUS_OK)
        status = parallel_run(work.table_count, REFRESH_WIDTH, refresh_one, &work, NULL, err);
    arena_release(&work.arena);
    return status;
}

static bool any_needs_listing(struct registry *registry)
{
    bool needed = false;

    registry_lock(registry);
    for (size_t i = 0; i < registry->catalog_count; i++)
        needed |= registry->catalogs[i]->view && registry->catalogs[i]->needs_listing;
    registry_unlock(registry);
    return needed;
}

enum status sharing_catch_up(struct registry *registry, const struct file_owner *owner, enum catch_up depth,
                             struct cancel *cancel, struct error *err)
{
    struct catch_up_work work = {.registry = registry, .owner = owner, .depth = depth, .cancel = cancel};

    TRY(catch_up_once(work, err));
    /* One of those refreshes may have found that a table with imports was dropped or renamed. */
    return any_needs_listing(registry) ? catch_up_once(work, err) : STATUS_OK;
}
