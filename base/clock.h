/* Time. Instants named `_ms` count from the Unix epoch. */
#pragma once

#include <pthread.h>
#include <stdint.h>

#define SECOND_MS 1000LL
#define MINUTE_MS (60 * SECOND_MS)
#define HOUR_MS (60 * MINUTE_MS)
#define DAY_MS (24 * HOUR_MS)

/* An instant that never comes, or an interval that is turned off. */
#define NEVER INT64_MAX

int64_t clock_now_ms(void);

/* For measuring elapsed time; unaffected by changes to the wall clock. */
int64_t clock_steady_us(void);

/* instant + interval, where either may be NEVER. */
int64_t clock_after(int64_t instant_ms, int64_t interval_ms);

/* An instant in the form that the timed calls of pthreads take. */
struct timespec clock_timespec(int64_t instant_ms);

/* Waits on a condition variable until it is signalled or the instant, which may be NEVER, has come. */
void clock_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t until_ms);

struct time_text {
    char text[40];
};

/* RFC 3339, in UTC. */
struct time_text clock_format(int64_t instant_ms);
