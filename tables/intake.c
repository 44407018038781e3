#include "tables/intake.h"

#include "base/clock.h"
#include "base/text.h"
#include "tables/runtime.h"

/* The least time from one discovery to another that an event for an unknown table brings forward. */
#define DISCOVERY_GAP_MS MINUTE_MS

enum {
    EVENTS_PER_SLICE = 256
};

struct candidate {
    struct catalog_slot *catalog;
    struct table_name name;
};

struct candidates {
    struct candidate *items;
    size_t count;
};

struct lookup {
    struct event *event;
    struct candidates candidates;
    bool optional; /* the event stands even if the table is not found */
};

static void reject(struct event *event, const char *problem)
{
    event->outcome = EVENT_REJECTED;
    event->problem = problem;
}

/* A runtime keeps committed metadata only while that includes every event since the last refresh began.
 * Returns false where the metadata that it has includes this event too. */
static bool update_committed(struct intake *intake, struct runtime *runtime)
{
    struct committed_metadata *kept = runtime->committed, *given = intake->committed;
    bool includes_all;

    if (kept && given && committed_metadata_follows(kept, given->version))
        return false;
    if (kept)
        includes_all = given && committed_metadata_follows(given, kept->version);
    else
        includes_all = given && !runtime->refresh_wanted;
    if (includes_all) {
        runtime->committed = given;
        intake->committed = kept;
    } else {
        runtime->committed = NULL;
        committed_metadata_free(kept);
    }
    return true;
}

/* What an event says that its table now has. */
struct announcement {
    enum awaited kind;
    int64_t value;
};

static struct announcement announcement_of(const struct event *event)
{
    if (event->action == EVENT_COMMIT && event->has_snapshot_id)
        return (struct announcement){AWAIT_SNAPSHOT, event->snapshot_id};
    if (event->action == EVENT_COMMIT && event->metadata_location)
        return (struct announcement){AWAIT_VERSION, (int64_t)catalog_version_of(event->metadata_location)};
    return (struct announcement){AWAIT_CHANGE, (int64_t)NO_VERSION};
}

static bool is_evaluated(const struct table_record *record, struct announcement announced)
{
    const struct evaluation *evaluation = &record->evaluation;

    if (evaluation->reason == REASON_NOT_EVALUATED || evaluation->reason == REASON_UNREADABLE_METADATA)
        return false;
    if (announced.kind == AWAIT_SNAPSHOT)
        return announced.value == evaluation->snapshot_id && announced.value != NO_SNAPSHOT;
    return announced.kind == AWAIT_VERSION && (uint64_t)announced.value == record->version;
}

static void follow(struct intake *intake, struct runtime *runtime, const struct event *event)
{
    struct announcement announced = announcement_of(event);

    if (is_evaluated(&runtime->record, announced) || !update_committed(intake, runtime))
        return;
    runtime_note_outdated(runtime);
    enum refresh_priority priority = runtime->missed && !intake->landed ? PRIORITY_RECHECK : PRIORITY_URGENT;
    bool is_scheduled = runtime->refresh_wanted && runtime->priority == priority && runtime->retries == 0;

    if (!intake->landed) {
        runtime->awaited = (uint8_t)announced.kind;
        runtime->awaited_value = announced.value;
    }
    if (!runtime->cause_us)
        runtime->cause_us = clock_steady_us();
    if (!runtime->mark_saved) {
        runtime->record.marked = intake->unsaved = true;
        runtime_save(runtime);
    }
    if (is_scheduled)
        return;
    runtime->refresh_wanted = true;
    runtime->priority = (uint8_t)priority;
    runtime->retries = 0;
    runtime->not_before_ms = runtime->cooldown_until_ms;
    runtime_reschedule(runtime, clock_now_ms());
}

static bool is_called(const struct catalog_slot *catalog, const char *name)
{
    const char *alias;

    for (size_t i = 0; catalog->view && (alias = catalog_view_alias(catalog->view, i)); i++) {
        if (text_equal(alias, name))
            return true;
    }
    return false;
}

static void add_candidate(struct intake *intake, struct catalog_slot *catalog, struct table_name name,
                          struct candidates *candidates)
{
    *ARENA_PUSH(intake->arena, candidates->items, candidates->count) =
        (struct candidate){catalog, catalog_normalize(catalog->view->client, intake->arena, name)};
}

static void add_dotted(struct intake *intake, struct catalog_slot *catalog, const char *dotted,
                       struct candidates *candidates)
{
    const char *dot = strrchr(dotted, '.');

    if (!dot)
        return;
    const char *levels = arena_strndup(intake->arena, dotted, (size_t)(dot - dotted));
    struct table_name name = {text_replace(intake->arena, levels, '.', NAMESPACE_SEPARATOR), dot + 1};

    add_candidate(intake, catalog, name, candidates);
}

/* A qualified name that starts with a catalog's name or alias is in that catalog. Any other may start with an
 * alias that Sinter has not been told, or with none. */
static void add_qualified(struct intake *intake, struct catalog_slot *catalog, const char *qualified,
                          struct candidates *sure, struct candidates *guessed)
{
    const char *alias, *dot = strchr(qualified, '.');

    for (size_t i = 0; (alias = catalog_view_alias(catalog->view, i)); i++) {
        if (text_starts_with(qualified, alias) && qualified[strlen(alias)] == '.')
            add_dotted(intake, catalog, qualified + strlen(alias) + 1, sure);
    }
    if (dot)
        add_dotted(intake, catalog, dot + 1, guessed);
    add_dotted(intake, catalog, qualified, guessed);
}

/* The tables that a name can mean. With none the event is rejected. */
static struct candidates resolve(struct intake *intake, struct event *event, struct table_name name)
{
    struct registry *registry = intake->registry;
    struct candidates sure = {0}, guessed = {0};
    bool named = false;

    for (size_t i = 0; event->catalog && i < registry->catalog_count; i++)
        named |= is_called(registry->catalogs[i], event->catalog);
    if (event->catalog && !named && !event->catalog_is_guess) {
        reject(event, arena_printf(intake->arena, "no catalog has the name or alias %s", event->catalog));
        return sure;
    }
    for (size_t i = 0; i < registry->catalog_count; i++) {
        struct catalog_slot *catalog = registry->catalogs[i];

        if (!catalog->view || (named && !is_called(catalog, event->catalog)))
            continue;
        /* A commit that Sinter has seen names its catalog exactly, and another's alias must not match. */
        if (intake->landed && !text_equal(catalog->name, event->catalog))
            continue;
        if (name.table)
            add_candidate(intake, catalog, name, &sure);
        else
            add_qualified(intake, catalog, event->qualified_name, &sure, &guessed);
    }
    if (sure.count + guessed.count == 0)
        reject(event, arena_printf(intake->arena, "table %s has no namespace; give it as namespace.table",
                                   name.table ? name.table : event->qualified_name));
    return sure.count > 0 ? sure : guessed;
}

static void check_ambiguity(struct intake *intake, struct event *event, size_t found)
{
    bool could_name_catalog = event->table && !event->catalog && !event->catalog_is_guess;

    if (found > 1 && could_name_catalog)
        reject(event,
               arena_printf(
                   intake->arena, "%zu catalogs have a table %s; say which in \"catalog\"", found,
                   table_name_text(intake->arena, (struct table_name){event->namespace, event->table})));
}

static size_t follow_known(struct intake *intake, struct event *event, struct candidates candidates)
{
    size_t found = 0;

    for (size_t i = 0; i < candidates.count; i++) {
        struct runtime *runtime = runtime_lookup(intake->registry, intake->arena,
                                                 candidates.items[i].catalog->name, candidates.items[i].name);

        if (!runtime && intake->landed && event->action != EVENT_DROP)
            runtime = runtime_add(candidates.items[i].catalog, candidates.items[i].name);
        if (runtime) {
            follow(intake, runtime, event);
            found++;
        }
    }
    check_ambiguity(intake, event, found);
    return found;
}

static void take_named(struct intake *intake, struct event *event)
{
    struct candidates candidates =
        resolve(intake, event, (struct table_name){event->namespace, event->table});
    bool known = follow_known(intake, event, candidates) > 0, optional = false;

    if (event->outcome == EVENT_HINT && event->action == EVENT_RENAME) {
        candidates = resolve(intake, event, (struct table_name){event->new_namespace, event->new_table});
        optional = known;
        known = follow_known(intake, event, candidates) > 0;
    }
    if (known || event->outcome != EVENT_HINT)
        return;
    if (event->action == EVENT_DROP)
        event->outcome = EVENT_IGNORED;
    else
        *ARENA_PUSH(intake->arena, intake->lookups, intake->lookup_count) =
            (struct lookup){event, candidates, optional};
}

/* The known table whose location is the nearest folder above a file. */
static struct runtime *find_by_location(struct intake *intake, const char *file)
{
    char *folder = arena_strdup(intake->arena, file);
    struct runtime *runtime = NULL;

    for (char *slash; !runtime && (slash = strrchr(folder, '/'));) {
        *slash = '\0';
        uint64_t hash = location_hash(intake->arena, folder);

        runtime = MAP_FIND(&intake->registry->by_location, bytes_of(&hash, sizeof hash), struct runtime,
                           by_location);
    }
    return runtime;
}

static void take_unnamed(struct intake *intake, struct event *event)
{
    struct registry *registry = intake->registry;
    struct runtime *runtime = NULL;

    if (event->uuid)
        runtime = MAP_FIND(&registry->by_uuid, bytes_of_text(event->uuid), struct runtime, by_uuid);
    if (!runtime && event->metadata_location)
        runtime = find_by_location(intake, event->metadata_location);
    if (runtime) {
        follow(intake, runtime, event);
        return;
    }
    /* The table may be new, and only a listing can tell its name. */
    event->outcome = EVENT_IGNORED;
    for (size_t i = 0; i < registry->catalog_count; i++) {
        struct catalog_slot *catalog = registry->catalogs[i];

        if (catalog->discovering || catalog->discovery_failed || registry->discovery_interval_ms == NEVER)
            continue;
        catalog->discovery_due_ms = MIN(catalog->discovery_due_ms, catalog->discovered_ms + DISCOVERY_GAP_MS);
        registry_wake_by(registry, catalog->discovery_due_ms);
    }
}

void intake_known(struct intake *intake)
{
    for (size_t first = 0; first < intake->events.count; first += EVENTS_PER_SLICE) {
        registry_lock(intake->registry);
        for (size_t i = first; i < MIN(first + EVENTS_PER_SLICE, intake->events.count); i++) {
            struct event *event = &intake->events.items[i];

            if (event->outcome == EVENT_HINT && (event->table || event->qualified_name))
                take_named(intake, event);
            else if (event->outcome == EVENT_HINT)
                take_unnamed(intake, event);
        }
        registry_unlock(intake->registry);
    }
}

/* Holds the lock except while it waits on the catalog. */
static enum status look_up(struct intake *intake, const struct candidate *candidate,
                           const struct event *event, struct error *err)
{
    struct registry *registry = intake->registry;
    struct catalog_slot *catalog = candidate->catalog;
    struct runtime *runtime = runtime_lookup(registry, intake->arena, catalog->name, candidate->name);

    if (!runtime && catalog->view) {
        if (rate_wait_ms(&catalog->misses, clock_now_ms()) > 0)
            return error_set(
                err, STATUS_OVERLOADED,
                "too many events have named tables that do not exist; send this one again later");
        const struct catalog_view *view = catalog_view_retain(catalog->view, intake->arena);

        registry_unlock(registry);
        enum status status = catalog_check(view->client, candidate->name, err);
        registry_lock(registry);
        if (status != STATUS_OK)
            rate_spend(&catalog->misses);
        TRY(status);
        runtime = runtime_lookup(registry, intake->arena, catalog->name, candidate->name);
    }
    if (!catalog->view)
        return error_set(err, STATUS_NOT_FOUND, "catalog %s has been removed", catalog->name);
    follow(intake, runtime ? runtime : runtime_add(catalog, candidate->name), event);
    return STATUS_OK;
}

/* A catalog that has failed once is not asked again for the same request. */
struct outage {
    const struct catalog_slot *catalog;
    const char *message;
};

static void take_unknown(struct intake *intake, const struct lookup *lookup, struct outage *outage)
{
    enum status trouble = STATUS_OK;
    const char *problem = NULL;
    size_t found = 0;

    for (size_t i = 0; i < lookup->candidates.count; i++) {
        const struct candidate *candidate = &lookup->candidates.items[i];
        struct error err;
        enum status status;

        if (candidate->catalog == outage->catalog)
            status = error_set(&err, STATUS_UNAVAILABLE, "%s", outage->message);
        else
            status = look_up(intake, candidate, lookup->event, &err);
        found += status == STATUS_OK;
        /* A catalog's failure says more than another's "no such table". */
        if (status == STATUS_OK || (problem && status == STATUS_NOT_FOUND))
            continue;
        problem = arena_strdup(intake->arena, err.message);
        if (status != STATUS_NOT_FOUND)
            trouble = status;
        if (status == STATUS_UNAVAILABLE)
            *outage = (struct outage){candidate->catalog, problem};
    }
    check_ambiguity(intake, lookup->event, found);
    if (found > 0 || lookup->optional)
        return;
    reject(lookup->event, problem);
    if (trouble != STATUS_OK)
        intake->trouble = trouble;
}

struct pool *intake_pool(const struct intake *intake)
{
    const struct catalog_slot *only = NULL;

    for (size_t i = 0; i < intake->lookup_count; i++) {
        const struct candidates *candidates = &intake->lookups[i].candidates;

        for (size_t k = 0; k < candidates->count; k++) {
            if (only && only != candidates->items[k].catalog)
                return NULL;
            only = candidates->items[k].catalog;
        }
    }
    return only ? only->pool : NULL;
}

void intake_unknown(struct intake *intake)
{
    struct outage outage = {0};

    for (size_t i = 0; i < intake->lookup_count; i++) {
        registry_lock(intake->registry);
        take_unknown(intake, &intake->lookups[i], &outage);
        registry_unlock(intake->registry);
    }
}
