/* Jobs that wait for their catalog to answer again, and hold no worker meanwhile. Each catalog is asked by a
 * thread of its own, so a silent one delays no other's jobs. Every call needs the scheduler's lock. */
#pragma once

#include "jobs/scheduler/entry.h"

struct outage_queue {
    pthread_mutex_t *mutex; /* the scheduler's */
    /* Called under that lock. It must unlink the entry's `in_queue`. */
    void (*resume)(void *context, struct job_entry *entry);
    void *context;
    struct registry *registry;
    struct arena arena;
    struct list catalogs;
    bool stopping;
};

void outage_queue_add(struct outage_queue *queue, struct job_entry *entry);

/* Ends the threads, and releases the lock meanwhile. The jobs stay. */
void outage_queue_stop(struct outage_queue *queue);

/* No job may be left. */
void outage_queue_free(struct outage_queue *queue);
