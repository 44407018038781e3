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

    pthread_mutex_lock(&registry->mutex);
    const struct catalog_slot *slot = catalog_slot_find(registry, name);

    if (slot) {
        status.table_count = slot->table_count;
        status.discovered_ms = slot->discovered_ms;
        status.discovery_error = slot->discovery_error ? arena_strdup(arena, slot->discovery_error) : NULL;
        status.discovery_failed = slot->discovery_failed;
    }
    pthread_mutex_unlock(&registry->mutex);
    return status;
}

enum status catalogs_get(struct registry *registry, struct arena *arena, const char *name,
                         struct catalog_report *report, struct error *err)
{
    pthread_mutex_lock(&registry->mutex);
    struct catalog_slot *slot = catalog_slot_find(registry, name);

    if (slot)
        *report = report_of(slot, arena);
    pthread_mutex_unlock(&registry->mutex);
    return slot ? STATUS_OK : no_such_catalog(name, err);
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct catalog_report *)a)->view->name,
                  ((const struct catalog_report *)b)->view->name);
}

struct catalog_report *catalogs_list(struct registry *registry, struct arena *arena, size_t *count)
{
    struct catalog_report *reports = ARENA_ARRAY(arena, struct catalog_report, MAX_CATALOGS);

    *count = 0;
    pthread_mutex_lock(&registry->mutex);
    for (size_t i = 0; i < registry->catalog_count; i++) {
        if (registry->catalogs[i]->view)
            reports[(*count)++] = report_of(registry->catalogs[i], arena);
    }
    pthread_mutex_unlock(&registry->mutex);
    qsort(reports, *count, sizeof *reports, by_name);
    return reports;
}

/* Gives the catalog a new view, which it takes over, or removes it for NULL. Needs both locks. */
static void install(struct registry *registry, const char *name, struct catalog_view *view)
{
    struct catalog_slot *slot = slot_named(registry, name);

    if (!slot) {
        slot = registry->catalogs[registry->catalog_count++] = memory_zeroed(sizeof *slot);
        *slot = (struct catalog_slot){.registry = registry,
                                      .name = memory_strdup(name),
                                      .pool = pool_create("catalog", THREADS_PER_CATALOG),
                                      .misses = {.per_second = MISSES_PER_SECOND, .burst = MISS_BURST},
                                      .discovery.run = discovery_run_task};
    }
    if (!view) {
        FOR_EACH_RUNTIME(runtime, registry)
        {
            if (runtime->catalog == slot)
                runtime_drop(runtime);
        }
    }
    catalog_view_release(slot->view);
    slot->view = view;
    slot->discovery_due_ms = 0;
    registry_wake_by(registry, 0);
}

/* The views that a configuration calls for. */
struct catalog_set {
    struct registry *registry;
    const struct service_rules *rules;
    struct arena arena;
    struct catalog_view *views[MAX_CATALOGS];
    size_t count;
    size_t new_slots;
};

static bool catalog_set_has(const struct catalog_set *lineup, const char *name)
{
    for (size_t i = 0; i < lineup->count; i++) {
        if (text_equal(lineup->views[i]->name, name))
            return true;
    }
    return false;
}

static enum status catalog_set_add(struct catalog_set *lineup, const char *name, enum catalog_origin origin,
                                   const struct json *properties, struct error *err)
{
    lineup->new_slots += !slot_named(lineup->registry, name);
    if (lineup->registry->catalog_count + lineup->new_slots > MAX_CATALOGS)
        return error_set(err, STATUS_INVALID,
                         "there can be at most %d catalogs, counting those removed since the start",
                         MAX_CATALOGS);
    TRY(catalog_view_new(name, origin, properties, lineup->rules, &lineup->views[lineup->count], err));
    lineup->count++;
    return STATUS_OK;
}

static void catalog_set_release(struct catalog_set *lineup)
{
    while (lineup->count > 0)
        catalog_view_release(lineup->views[--lineup->count]);
    arena_release(&lineup->arena);
}

static enum status add_stored(void *context, const char *name, const char *text, struct error *err)
{
    struct catalog_set *lineup = context;
    struct json *properties;

    if (catalog_set_has(lineup, name)) {
        log_warning("catalog %s of the configuration hides the one that was added through the API", name);
        return STATUS_OK;
    }
    TRY_IN(json_parse(&lineup->arena, bytes_of_text(text), 8, &properties, err), "state.db: catalog %s",
           name);
    return catalog_set_add(lineup, name, ORIGIN_API, properties, err);
}

const struct json *catalogs_embedded(struct arena *arena, const char *data_dir)
{
    struct json *properties = json_new_object(arena);

    json_put_text(properties, "type", "sql");
    json_put_text(properties, "uri", arena_printf(arena, "sqlite:///%s/catalog.db", data_dir));
    json_put_text(properties, "warehouse", arena_printf(arena, "file://%s/warehouse", data_dir));
    return properties;
}

static enum status line_up(struct catalog_set *lineup, const struct registry_config *config,
                           struct error *err)
{
    for (struct json_member member = {0}; json_next(config->catalogs, &member);)
        TRY(catalog_set_add(lineup, member.key, ORIGIN_FILE, member.value, err));
    if (lineup->count == 0)
        TRY(catalog_set_add(lineup, EMBEDDED_NAME, ORIGIN_EMBEDDED,
                            catalogs_embedded(&lineup->arena, config->data_dir), err));
    return catalog_rows_read(lineup->registry->state, add_stored, lineup, err);
}

static void apply(struct registry *registry, const struct registry_config *config, struct catalog_set *lineup)
{
    struct arena *arena = &registry->rules_arena;

    arena_release(arena);
    registry->rules = (struct service_rules){json_copy(arena, config->rules.table_defaults),
                                             json_copy(arena, config->rules.table_overrides),
                                             config->rules.observe, config->rules.has_spark};
    registry->discovery_interval_ms = config->discovery_interval_ms;
    registry->windows = config->windows;
    registry->lane_rates[LANE_SWEEP] =
        (struct rate){.per_second = (double)config->sweep_rate, .burst = 1 + (double)config->sweep_rate / 20};
    registry->lane_rates[LANE_RECHECK] =
        (struct rate){.per_second = RECHECKS_PER_SECOND, .burst = RECHECKS_PER_SECOND};
    for (size_t i = 0; i < registry->catalog_count; i++) {
        if (registry->catalogs[i]->view && !catalog_set_has(lineup, registry->catalogs[i]->name))
            install(registry, registry->catalogs[i]->name, NULL);
    }
    for (size_t i = 0; i < lineup->count; i++)
        install(registry, lineup->views[i]->name, lineup->views[i]);
    lineup->count = 0;
    registry_reschedule_all(registry);
}

enum status registry_configure(struct registry *registry, const struct registry_config *config,
                               struct error *err)
{
    struct catalog_set lineup = {.registry = registry, .rules = &config->rules};

    pthread_mutex_lock(&registry->control_mutex);
    enum status status = line_up(&lineup, config, err);
    if (status == STATUS_OK) {
        pthread_mutex_lock(&registry->mutex);
        apply(registry, config, &lineup);
        pthread_mutex_unlock(&registry->mutex);
    }
    pthread_mutex_unlock(&registry->control_mutex);
    catalog_set_release(&lineup);
    return status;
}

/* Slots and views change only under the control lock, so this reads them without the other. */
static enum status store_change(struct catalog_set *lineup, enum catalog_change change, const char *name,
                                const struct json *properties, struct error *err)
{
    const struct catalog_slot *slot = catalog_slot_find(lineup->registry, name);

    if (slot && change == CATALOG_CREATE)
        return error_set(err, STATUS_CONFLICT, "catalog %s exists already", name);
    if (slot && slot->view->origin != ORIGIN_API)
        return error_set(
            err, STATUS_CONFLICT, "catalog %s is %s, and cannot be changed through the API", name,
            slot->view->origin == ORIGIN_FILE ? "in the configuration file" : "the embedded one");
    if (!slot && change == CATALOG_REMOVE)
        return no_such_catalog(name, err);
    if (change == CATALOG_REMOVE)
        return catalog_row_save(lineup->registry->state, name, NULL, err);

    const struct json *stored = slot ? slot->view->properties : NULL;
    struct strings kept = {0};

    properties = catalog_secrets_keep(&lineup->arena, stored, properties, &kept);
    TRY(catalog_set_add(lineup, name, ORIGIN_API, properties, err));
    TRY(catalog_secrets_check_addresses(&lineup->arena, stored, lineup->views[0]->properties, &kept, err));
    return catalog_row_save(lineup->registry->state, name, json_print(properties), err);
}

enum status catalogs_change(struct registry *registry, enum catalog_change change, const char *name,
                            const struct json *properties, struct error *err)
{
    struct catalog_set lineup = {.registry = registry, .rules = &registry->rules};

    pthread_mutex_lock(&registry->control_mutex);
    enum status status = store_change(&lineup, change, name, properties, err);
    if (status == STATUS_OK) {
        pthread_mutex_lock(&registry->mutex);
        install(registry, name, lineup.views[0]);
        lineup.count = 0;
        registry_reschedule_all(registry);
        pthread_mutex_unlock(&registry->mutex);
    }
    pthread_mutex_unlock(&registry->control_mutex);
    catalog_set_release(&lineup);
    return status;
}
