#include "jobs/scheduler/outage_queue.h"

#include "base/clock.h"
#include "base/pool.h"
#include "base/text.h"
#include "tables/catalogs.h"

/* A job's wait doubles each time that it meets an outage itself. */
#define FIRST_WAIT_MS 100LL
#define MAX_WAIT_MS MINUTE_MS
#define PROBE_GAP_MS SECOND_MS

/* A catalog that has had an outage. */
struct watched_catalog {
    struct link in_outage_queue;
    struct outage_queue *outage_queue;
    const char *name;
    struct list jobs;
    int64_t probe_ms; /* no later than that of any job */
    pthread_cond_t changed;
    pthread_t thread;
    bool started;
};

#define CATALOG_OF(link) CONTAINER_OF(link, struct watched_catalog, in_outage_queue)

/* The jobs of a catalog that has been removed go on, to their end. */
static bool is_still_down(struct registry *registry, struct arena *arena, const char *name)
{
    struct catalog_report catalog;
    struct error err;

    return catalogs_get(registry, arena, name, &catalog, &err) == STATUS_OK &&
           catalog_is_down(catalog.view->client) && catalog_probe(catalog.view->client, &err) != STATUS_OK &&
           catalog_is_down(catalog.view->client);
}

static void probe(struct watched_catalog *catalog)
{
    struct outage_queue *outage_queue = catalog->outage_queue;
    struct arena arena = {0};

    pthread_mutex_unlock(outage_queue->mutex);
    bool down = is_still_down(outage_queue->registry, &arena, catalog->name);
    int64_t now_ms = clock_now_ms();

    arena_release(&arena);
    pthread_mutex_lock(outage_queue->mutex);
    catalog->probe_ms = NEVER;
    for (struct link *link = catalog->jobs.first, *next; link; link = next) {
        struct job_entry *entry = ENTRY_OF(link);

        next = link->next;
        if (down)
            entry->probe_ms = MAX(entry->probe_ms, now_ms + PROBE_GAP_MS);
        if (entry->probe_ms <= now_ms)
            outage_queue->resume(outage_queue->context, entry);
        else
            catalog->probe_ms = MIN(catalog->probe_ms, entry->probe_ms);
    }
}

static void *watch(void *argument)
{
    struct watched_catalog *catalog = argument;
    struct outage_queue *outage_queue = catalog->outage_queue;

    pthread_mutex_lock(outage_queue->mutex);
    while (!outage_queue->stopping) {
        if (!catalog->jobs.first)
            catalog->probe_ms = NEVER;
        if (catalog->probe_ms <= clock_now_ms())
            probe(catalog);
        else
            clock_wait(&catalog->changed, outage_queue->mutex, catalog->probe_ms);
    }
    pthread_mutex_unlock(outage_queue->mutex);
    return NULL;
}

static struct watched_catalog *catalog_for(struct outage_queue *outage_queue, const char *name)
{
    for (struct link *link = outage_queue->catalogs.first; link; link = link->next) {
        if (text_equal(CATALOG_OF(link)->name, name))
            return CATALOG_OF(link);
    }
    struct watched_catalog *catalog = ARENA_NEW(&outage_queue->arena, struct watched_catalog);

    *catalog = (struct watched_catalog){.outage_queue = outage_queue,
                                        .name = arena_strdup(&outage_queue->arena, name),
                                        .probe_ms = NEVER,
                                        .changed = PTHREAD_COND_INITIALIZER,
                                        .started = !outage_queue->stopping};
    list_append(&outage_queue->catalogs, &catalog->in_outage_queue);
    if (catalog->started)
        catalog->thread = thread_start("standby", watch, catalog);
    return catalog;
}

void outage_queue_add(struct outage_queue *outage_queue, struct job_entry *entry)
{
    struct watched_catalog *catalog = catalog_for(outage_queue, entry->catalog);

    entry->place = PLACE_OUTAGE_QUEUE;
    entry->probe_ms = clock_now_ms() + MIN(FIRST_WAIT_MS << MIN(entry->job->outages, 20), MAX_WAIT_MS);
    list_append(&catalog->jobs, &entry->in_queue);
    catalog->probe_ms = MIN(catalog->probe_ms, entry->probe_ms);
    pthread_cond_signal(&catalog->changed);
}

void outage_queue_stop(struct outage_queue *outage_queue)
{
    outage_queue->stopping = true;
    for (struct link *link = outage_queue->catalogs.first; link; link = link->next) {
        struct watched_catalog *catalog = CATALOG_OF(link);

        if (!catalog->started)
            continue;
        pthread_cond_signal(&catalog->changed);
        pthread_mutex_unlock(outage_queue->mutex);
        pthread_join(catalog->thread, NULL);
        pthread_mutex_lock(outage_queue->mutex);
    }
}

void outage_queue_free(struct outage_queue *outage_queue)
{
    arena_release(&outage_queue->arena);
}
