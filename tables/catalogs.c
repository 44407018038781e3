#include "tables/catalogs.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "state/control_rows.h"
#include "tables/catalog_secrets.h"
#include "tables/runtime.h"

#include <stdlib.h>

enum {
    THREADS_PER_CATALOG = 4,
    RECHECKS_PER_SECOND = 500,
    MISSES_PER_SECOND = 20,
    MISS_BURST = 100,
    SWEEP_BURSTS_PER_SECOND = 20,
    MAX_PROPERTIES_DEPTH = 8,
};

static struct catalog_slot *slot_named(const struct registry *registry, const char *name)
{
    for (size_t i = 0; i < registry->catalog_count; i++) {
        if (text_equal(registry->catalogs[i]->name, name))
            return registry->catalogs[i];
    }
    return NULL;
}

struct catalog_slot *catalog_slot_find(const struct registry *registry, const char *name)
{
    struct catalog_slot *slot = slot_named(registry, name);

    return slot && slot->view ? slot : NULL;
}

static enum status no_such_catalog(const char *name, struct error *err)
{
    return error_set(err, STATUS_NOT_FOUND, "there is no catalog %s; GET /api/v1/catalogs lists them", name);
}

static struct catalog_report report_of(struct catalog_slot *slot, struct arena *arena)
{
    return (struct catalog_report){catalog_view_retain(slot->view, arena), slot->pool};
}

struct catalog_status catalog_status_get(struct registry *registry, struct arena *arena, const char *name)
{
    struct catalog_status status = {0};

    registry_lock(registry);
    const struct catalog_slot *slot = catalog_slot_find(registry, name);

    if (slot) {
        status.table_count = slot->table_count;
        status.discovered_ms = slot->discovered_ms;
        status.discovery_error = slot->discovery_error ? arena_strdup(arena, slot->discovery_error) : NULL;
        status.discovery_failed = slot->discovery_failed;
    }
    registry_unlock(registry);
    return status;
}

enum status catalogs_get(struct registry *registry, struct arena *arena, const char *name,
                         struct catalog_report *report, struct error *err)
{
    pthread_rwlock_rdlock(&registry->catalogs_lock);
    struct catalog_slot *slot = catalog_slot_find(registry, name);

    if (slot)
        *report = report_of(slot, arena);
    pthread_rwlock_unlock(&registry->catalogs_lock);
    return slot ? STATUS_OK : no_such_catalog(name, err);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct catalog_report *)a)->view->name,
                  ((const struct catalog_report *)b)->view->name);
}

struct catalog_report *catalogs_list(struct registry *registry, struct arena *arena, size_t *count)
{
    struct catalog_report *reports = ARENA_ARRAY(arena, struct catalog_report, MAX_CATALOGS);

    *count = 0;
    pthread_rwlock_rdlock(&registry->catalogs_lock);
    for (size_t i = 0; i < registry->catalog_count; i++) {
        if (registry->catalogs[i]->view)
            reports[(*count)++] = report_of(registry->catalogs[i], arena);
    }
    pthread_rwlock_unlock(&registry->catalogs_lock);
    qsort(reports, *count, sizeof *reports, compare_names);
    return reports;
}

/* A change to the catalogs, which is prepared in full before any of it is applied. */
struct catalog_set {
    struct registry *registry;
    const struct service_rules *rules;
    struct arena arena;
    struct catalog_view *views[MAX_CATALOGS]; /* the new ones; once installed, those that they replaced */
    size_t count;
    size_t new_slots;
    struct catalog_slot *removed[MAX_CATALOGS];
    struct catalog_view *removed_views[MAX_CATALOGS];
    size_t removed_count;
};

static bool catalog_set_has(const struct catalog_set *set, const char *name)
{
    for (size_t i = 0; i < set->count; i++) {
        if (text_equal(set->views[i]->name, name))
            return true;
    }
    return false;
}

static enum status catalog_set_add(struct catalog_set *set, const char *name, enum catalog_origin origin,
                                   const struct json *properties, struct error *err)
{
    set->new_slots += !slot_named(set->registry, name);
    if (set->registry->catalog_count + set->new_slots > MAX_CATALOGS)
        return error_set(err, STATUS_INVALID,
                         "there can be at most %d catalogs, counting those removed since the start",
                         MAX_CATALOGS);
    TRY(catalog_view_new(name, origin, properties, set->rules, &set->views[set->count], err));
    set->count++;
    return STATUS_OK;
}

static void catalog_set_remove(struct catalog_set *set, struct catalog_slot *slot)
{
    set->removed[set->removed_count++] = slot;
}

static struct catalog_slot *add_slot(struct registry *registry, const char *name)
{
    struct catalog_slot *slot = memory_zeroed(sizeof *slot);

    *slot = (struct catalog_slot){.registry = registry,
                                  .name = memory_strdup(name),
                                  .pool = pool_create("catalog", THREADS_PER_CATALOG),
                                  .misses = {.per_second = MISSES_PER_SECOND, .burst = MISS_BURST},
                                  .discovery.run = discovery_run_task};
    registry->catalogs[registry->catalog_count++] = slot;
    return slot;
}

/* Keeps the registry's lock throughout, so that nothing adds a table to the catalog before its view is gone.
 */
static void drop_tables(struct catalog_slot *slot)
{
    FOR_EACH_RUNTIME(runtime, slot->registry)
    {
        if (runtime->catalog == slot)
            runtime_drop(runtime);
    }
}

/* Returns the view that the catalog had. */
static struct catalog_view *swap_view(struct catalog_slot *slot, struct catalog_view *view)
{
    struct catalog_view *old = slot->view;

    slot->view = view;
    slot->discovery_due_ms = 0;
    return old;
}

/* Needs `control_mutex` and the registry's lock, and yields the latter once the change is made. */
static void catalog_set_install(struct catalog_set *set)
{
    struct registry *registry = set->registry;

    for (size_t i = 0; i < set->removed_count; i++)
        drop_tables(set->removed[i]);

    pthread_rwlock_wrlock(&registry->catalogs_lock);
    for (size_t i = 0; i < set->removed_count; i++)
        set->removed_views[i] = swap_view(set->removed[i], NULL);
    for (size_t i = 0; i < set->count; i++) {
        struct catalog_slot *slot = slot_named(registry, set->views[i]->name);

        if (!slot)
            slot = add_slot(registry, set->views[i]->name);
        set->views[i] = swap_view(slot, set->views[i]);
    }
    pthread_rwlock_unlock(&registry->catalogs_lock);

    registry_wake_by(registry, 0);
    registry_reschedule_all(registry);
}

static void catalog_set_release(struct catalog_set *set)
{
    while (set->count > 0)
        catalog_view_release(set->views[--set->count]);
    while (set->removed_count > 0)
        catalog_view_release(set->removed_views[--set->removed_count]);
    arena_release(&set->arena);
}

static enum status add_stored(void *context, const char *name, const char *text, struct error *err)
{
    struct catalog_set *set = context;
    struct json *properties;

    if (catalog_set_has(set, name)) {
        log_warning("catalog %s of the configuration hides the one that was added through the API", name);
        return STATUS_OK;
    }
    TRY_IN(json_parse(&set->arena, bytes_of_text(text), MAX_PROPERTIES_DEPTH, &properties, err),
           "state.db: catalog %s", name);
    return catalog_set_add(set, name, ORIGIN_API, properties, err);
}

const struct json *catalogs_embedded(struct arena *arena, const char *data_dir)
{
    struct json *properties = json_new_object(arena);

    json_put_text(properties, "type", "sql");
    json_put_text(properties, "uri", arena_printf(arena, "sqlite:///%s/catalog.db", data_dir));
    json_put_text(properties, "warehouse", arena_printf(arena, "file://%s/warehouse", data_dir));
    return properties;
}

static enum status catalog_set_fill(struct catalog_set *set, const struct registry_config *config,
                                    struct error *err)
{
    for (struct json_member member = {0}; json_next(config->catalogs, &member);)
        TRY(catalog_set_add(set, member.key, ORIGIN_FILE, member.value, err));
    if (set->count == 0)
        TRY(catalog_set_add(set, EMBEDDED_NAME, ORIGIN_EMBEDDED,
                            catalogs_embedded(&set->arena, config->data_dir), err));
    TRY(catalog_rows_read(set->registry->state, add_stored, set, err));
    for (size_t i = 0; i < set->registry->catalog_count; i++) {
        struct catalog_slot *slot = set->registry->catalogs[i];

        if (slot->view && !catalog_set_has(set, slot->name))
            catalog_set_remove(set, slot);
    }
    return STATUS_OK;
}

static void apply_settings(struct registry *registry, const struct registry_config *config)
{
    struct arena *arena = &registry->rules_arena;

    arena_release(arena);
    registry->rules = (struct service_rules){json_copy(arena, config->rules.table_defaults),
                                             json_copy(arena, config->rules.table_overrides),
                                             config->rules.observe, config->rules.has_spark};
    registry->discovery_interval_ms = config->discovery_interval_ms;
    registry->windows = config->windows;
    registry->queue_rates[PRIORITY_SWEEP] =
        (struct rate){.per_second = (double)config->sweep_rate,
                      .burst = 1 + (double)config->sweep_rate / SWEEP_BURSTS_PER_SECOND};
    registry->queue_rates[PRIORITY_RECHECK] =
        (struct rate){.per_second = RECHECKS_PER_SECOND, .burst = RECHECKS_PER_SECOND};
}

enum status registry_configure(struct registry *registry, const struct registry_config *config,
                               struct error *err)
{
    struct catalog_set set = {.registry = registry, .rules = &config->rules};

    pthread_mutex_lock(&registry->control_mutex);
    enum status status = catalog_set_fill(&set, config, err);
    if (status == STATUS_OK) {
        registry_lock(registry);
        apply_settings(registry, config);
        catalog_set_install(&set);
        registry_unlock(registry);
    }
    pthread_mutex_unlock(&registry->control_mutex);
    catalog_set_release(&set);
    return status;
}

/* Checks the change, writes it to state.db and adds it to the set. Needs `control_mutex`. */
static enum status store_change(struct catalog_set *set, enum catalog_change change, const char *name,
                                const struct json *properties, struct error *err)
{
    struct catalog_slot *slot = catalog_slot_find(set->registry, name);

    if (slot && change == CATALOG_CREATE)
        return error_set(err, STATUS_CONFLICT, "catalog %s exists already", name);
    if (slot && slot->view->origin != ORIGIN_API)
        return error_set(
            err, STATUS_CONFLICT, "catalog %s is %s, and cannot be changed through the API", name,
            slot->view->origin == ORIGIN_FILE ? "in the configuration file" : "the embedded one");
    if (!slot && change == CATALOG_REMOVE)
        return no_such_catalog(name, err);
    if (change == CATALOG_REMOVE) {
        catalog_set_remove(set, slot);
        return catalog_row_save(set->registry->state, name, NULL, err);
    }

    const struct json *stored = slot ? slot->view->properties : NULL;
    struct strings kept = {0};

    properties = catalog_secrets_keep(&set->arena, stored, properties, &kept);
    TRY(catalog_set_add(set, name, ORIGIN_API, properties, err));
    TRY(catalog_secrets_check_addresses(&set->arena, stored, set->views[0]->properties, &kept, err));
    return catalog_row_save(set->registry->state, name, json_print(properties), err);
}

enum status catalogs_change(struct registry *registry, enum catalog_change change, const char *name,
                            const struct json *properties, struct error *err)
{
    struct catalog_set set = {.registry = registry, .rules = &registry->rules};

    pthread_mutex_lock(&registry->control_mutex);
    enum status status = store_change(&set, change, name, properties, err);
    if (status == STATUS_OK) {
        registry_lock(registry);
        catalog_set_install(&set);
        registry_unlock(registry);
    }
    pthread_mutex_unlock(&registry->control_mutex);
    catalog_set_release(&set);
    return status;
}
