/* The registry's lock, and how long work shares it with others. */
#include "tables/runtime.h"

void registry_lock(struct registry *registry)
{
    if (pthread_mutex_trylock(&registry->mutex) == 0)
        return;
    registry->lock_waiters++;
    pthread_mutex_lock(&registry->mutex);
    registry->lock_waiters--;
    pthread_cond_broadcast(&registry->waiter_got_lock);
}

void registry_unlock(struct registry *registry)
{
    pthread_mutex_unlock(&registry->mutex);
}

/* A mutex is not fair: a thread that unlocks and locks at once usually gets it back before a waiter has
 * woken. So this sleeps until a waiter has had it. */
void registry_yield(struct registry *registry)
{
    if (registry->lock_waiters > 0) {
        pthread_cond_wait(&registry->waiter_got_lock, &registry->mutex);
        return;
    }
    /* Threads that are returning from a condition variable want the lock too, and are not counted. */
    registry_unlock(registry);
    registry_lock(registry);
}

static struct runtime *runtime_after(const struct runtime *runtime)
{
    return MAP_OWNER(map_next(&runtime->by_name), struct runtime, by_name);
}

void runtime_scan_begin(struct runtime_scan *scan, struct registry *registry)
{
    *scan = (struct runtime_scan){.registry = registry,
                                  .next = MAP_OWNER(registry->by_name.head, struct runtime, by_name)};
    list_append(&registry->scans, &scan->link);
}

struct runtime *runtime_scan_next(struct runtime_scan *scan)
{
    if (scan->visited > 0 && scan->visited % TABLES_PER_SLICE == 0)
        registry_yield(scan->registry);
    struct runtime *runtime = scan->next;

    if (runtime) {
        scan->next = runtime_after(runtime);
        scan->visited++;
    }
    return runtime;
}

void runtime_scan_end(struct runtime_scan *scan)
{
    list_remove(&scan->link);
}

void runtime_scans_skip(const struct runtime *runtime)
{
    for (struct link *link = runtime->catalog->registry->scans.first; link; link = link->next) {
        struct runtime_scan *scan = CONTAINER_OF(link, struct runtime_scan, link);

        if (scan->next == runtime)
            scan->next = runtime_after(runtime);
    }
}
