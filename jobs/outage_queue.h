/* Jobs that wait for their catalog to answer again, and hold no worker meanwhile. Each catalog is asked by a
 * thread of its own, so a silent one delays no other's jobs. Every call needs the scheduler's lock. */
#pragma once

#include "jobs/job.h"

struct standby {
    pthread_mutex_t *mutex;                         /* the scheduler's */
    void (*resume)(void *context, struct job *job); /* takes the job's `in_queue` out, under that lock */
    void *context;
    struct registry *registry;
    struct arena arena;
    struct list catalogs;
    bool stopping;
};

void standby_add(struct standby *standby, struct job *job);

/* Ends the threads, and releases the lock meanwhile. The jobs stay. */
void standby_stop(struct standby *standby);

/* No job may be left. */
void standby_free(struct standby *standby);
