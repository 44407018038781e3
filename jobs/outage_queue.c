#include "jobs/outage_queue.h"

#include "base/clock.h"
#include "base/pool.h"
#include "base/text.h"
#include "tables/catalogs.h"

/* A job's wait doubles each time that it meets an outage itself. */
#define FIRST_WAIT_MS 100LL
#define MAX_WAIT_MS MINUTE_MS
#define PROBE_GAP_MS SECOND_MS

#define JOB_OF(link) CONTAINER_OF(link, struct job, in_queue)

/* A catalog that has had an outage. */
struct watched_catalog {
    struct link in_standby;
    struct standby *standby;
    const char *name;
    struct list jobs;
    int64_t probe_ms; /* no later than that of any job */
    pthread_cond_t changed;
    pthread_t thread;
    bool started;
};

#define CATALOG_OF(link) CONTAINER_OF(link, struct watched_catalog, in_standby)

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
    struct standby *standby = catalog->standby;
    struct arena arena = {0};

    pthread_mutex_unlock(standby->mutex);
    bool down = is_still_down(standby->registry, &arena, catalog->name);
    int64_t now_ms = clock_now_ms();

    arena_release(&arena);
    pthread_mutex_lock(standby->mutex);
    catalog->probe_ms = NEVER;
    for (struct link *link = catalog->jobs.first, *next; link; link = next) {
        struct job *job = JOB_OF(link);

        next = link->next;
        if (down)
            job->probe_ms = MAX(job->probe_ms, now_ms + PROBE_GAP_MS);
        if (job->probe_ms <= now_ms)
            standby->resume(standby->context, job);
        else
            catalog->probe_ms = MIN(catalog->probe_ms, job->probe_ms);
    }
}

static void *watch(void *argument)
{
    struct watched_catalog *catalog = argument;
    struct standby *standby = catalog->standby;

    pthread_mutex_lock(standby->mutex);
    while (!standby->stopping) {
        if (!catalog->jobs.first)
            catalog->probe_ms = NEVER;
        if (catalog->probe_ms <= clock_now_ms())
            probe(catalog);
        else
            clock_wait(&catalog->changed, standby->mutex, catalog->probe_ms);
    }
    pthread_mutex_unlock(standby->mutex);
    return NULL;
}

static struct watched_catalog *catalog_for(struct standby *standby, const char *name)
{
    for (struct link *link = standby->catalogs.first; link; link = link->next) {
        if (text_equal(CATALOG_OF(link)->name, name))
            return CATALOG_OF(link);
    }
    struct watched_catalog *catalog = ARENA_NEW(&standby->arena, struct watched_catalog);

    *catalog = (struct watched_catalog){.standby = standby,
                                        .name = arena_strdup(&standby->arena, name),
                                        .probe_ms = NEVER,
                                        .changed = PTHREAD_COND_INITIALIZER,
                                        .started = !standby->stopping};
    list_append(&standby->catalogs, &catalog->in_standby);
    if (catalog->started)
        catalog->thread = thread_start("standby", watch, catalog);
    return catalog;
}

void standby_add(struct standby *standby, struct job *job)
{
    struct watched_catalog *catalog = catalog_for(standby, job->catalog);

    job->place = PLACE_STANDBY;
    job->probe_ms = clock_now_ms() + MIN(FIRST_WAIT_MS << MIN(job->outages, 20), MAX_WAIT_MS);
    list_append(&catalog->jobs, &job->in_queue);
    catalog->probe_ms = MIN(catalog->probe_ms, job->probe_ms);
    pthread_cond_signal(&catalog->changed);
}

void standby_stop(struct standby *standby)
{
    standby->stopping = true;
    for (struct link *link = standby->catalogs.first; link; link = link->next) {
        struct watched_catalog *catalog = CATALOG_OF(link);

        if (!catalog->started)
            continue;
        pthread_cond_signal(&catalog->changed);
        pthread_mutex_unlock(standby->mutex);
        pthread_join(catalog->thread, NULL);
        pthread_mutex_lock(standby->mutex);
    }
}

void standby_free(struct standby *standby)
{
    arena_release(&standby->arena);
}
