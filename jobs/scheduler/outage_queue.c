#include "jobs/scheduler/outage_queue.h"

#include "base/backoff.h"
#include "base/clock.h"
#include "base/pool.h"
#include "base/text.h"
#include "tables/catalogs.h"

#define PROBE_GAP_MS SECOND_MS

/* A job's wait doubles with each outage that cuts one of its own steps short. */
static const struct backoff_policy outage_backoff = {.first_ms = 100, .max_ms = MINUTE_MS};

/* A catalog that has had an outage. */
struct watched_catalog {
    struct link in_catalogs;
    struct outage_queue *queue;
    const char *name;
    struct list jobs;
    int64_t probe_ms; /* no later than that of any job */
    pthread_cond_t changed;
    pthread_t thread;
    bool started;
};

#define CATALOG_OF(link) CONTAINER_OF(link, struct watched_catalog, in_catalogs)

/* A catalog that has been removed does not count as down, so that its jobs go on and end. */
static bool is_still_down(struct registry *registry, struct arena *arena, const char *name)
{
    struct catalog_report catalog;
    struct error err;

    if (catalogs_get(registry, arena, name, &catalog, &err) != STATUS_OK ||
        !catalog_is_down(catalog.view->client))
        return false;
    /* Even a probe that fails may have got an answer. */
    return catalog_probe(catalog.view->client, &err) != STATUS_OK && catalog_is_down(catalog.view->client);
}

/* Releases the lock meanwhile. */
static void probe(struct watched_catalog *catalog)
{
    struct outage_queue *queue = catalog->queue;
    struct arena arena = {0};

    pthread_mutex_unlock(queue->mutex);
    bool down = is_still_down(queue->registry, &arena, catalog->name);
    int64_t now_ms = clock_now_ms();

    arena_release(&arena);
    pthread_mutex_lock(queue->mutex);
    catalog->probe_ms = NEVER;
    for (struct link *link = catalog->jobs.first, *next; link; link = next) {
        struct job_entry *entry = ENTRY_OF(link);

        next = link->next;
        if (down)
            entry->probe_ms = MAX(entry->probe_ms, now_ms + PROBE_GAP_MS);
        if (entry->probe_ms <= now_ms)
            queue->resume(queue->context, entry);
        else
            catalog->probe_ms = MIN(catalog->probe_ms, entry->probe_ms);
    }
}

static void *watch(void *argument)
{
    struct watched_catalog *catalog = argument;
    struct outage_queue *queue = catalog->queue;

    pthread_mutex_lock(queue->mutex);
    while (!queue->stopping) {
        if (!catalog->jobs.first)
            catalog->probe_ms = NEVER;
        if (catalog->probe_ms <= clock_now_ms())
            probe(catalog);
        else
            clock_wait(&catalog->changed, queue->mutex, catalog->probe_ms);
    }
    pthread_mutex_unlock(queue->mutex);
    return NULL;
}

static struct watched_catalog *catalog_for(struct outage_queue *queue, const char *name)
{
    for (struct link *link = queue->catalogs.first; link; link = link->next) {
        if (text_equal(CATALOG_OF(link)->name, name))
            return CATALOG_OF(link);
    }
    struct watched_catalog *catalog = ARENA_NEW(&queue->arena, struct watched_catalog);

    *catalog = (struct watched_catalog){.queue = queue,
                                        .name = arena_strdup(&queue->arena, name),
                                        .probe_ms = NEVER,
                                        .changed = PTHREAD_COND_INITIALIZER,
                                        .started = !queue->stopping};
    list_append(&queue->catalogs, &catalog->in_catalogs);
    if (catalog->started)
        catalog->thread = thread_start("outage-queue", watch, catalog);
    return catalog;
}

void outage_queue_add(struct outage_queue *queue, struct job_entry *entry)
{
    struct watched_catalog *catalog = catalog_for(queue, entry->catalog);

    entry->place = PLACE_OUTAGE_QUEUE;
    entry->probe_ms = clock_now_ms() + backoff_wait_ms(outage_backoff, entry->job->outages);
    list_append(&catalog->jobs, &entry->in_queue);
    catalog->probe_ms = MIN(catalog->probe_ms, entry->probe_ms);
    pthread_cond_signal(&catalog->changed);
}

void outage_queue_stop(struct outage_queue *queue)
{
    queue->stopping = true;
    for (struct link *link = queue->catalogs.first; link; link = link->next) {
        struct watched_catalog *catalog = CATALOG_OF(link);

        if (!catalog->started)
            continue;
        pthread_cond_signal(&catalog->changed);
        pthread_mutex_unlock(queue->mutex);
        pthread_join(catalog->thread, NULL);
        pthread_mutex_lock(queue->mutex);
    }
}

void outage_queue_free(struct outage_queue *queue)
{
    arena_release(&queue->arena);
}
