/* A token with which one thread asks another to stop. A request cannot be taken back. Functions that take a
 * token accept NULL for "never". The token's mutex guards its members, and is held while `interrupt` runs. */
#pragma once

#include "base/error.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

struct cancel {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    bool requested;
    void (*interrupt)(void *context);
    void *context;
};

#define CANCEL_INIT ((struct cancel){.mutex = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER})

void cancel_request(struct cancel *cancel);

/* STATUS_CANCELLED once a stop has been asked for. */
enum status cancel_check(struct cancel *cancel, struct error *err) MUST_CHECK;

/* Sleeps, and then or as soon as a stop is asked for, answers as cancel_check(). */
enum status cancel_sleep(struct cancel *cancel, int64_t duration_ms, struct error *err) MUST_CHECK;

/* Names the function that breaks off a blocking call; NULL removes it. It runs on the asking thread. */
void cancel_set_interrupt(struct cancel *cancel, void (*interrupt)(void *context), void *context);
