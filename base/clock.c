#include "base/clock.h"

#include <stdio.h>
#include <time.h>

static int64_t read_us(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int64_t clock_now_ms(void)
{
    return read_us(CLOCK_REALTIME) / 1000;
}

int64_t clock_steady_us(void)
{
    return read_us(CLOCK_MONOTONIC);
}

int64_t clock_after(int64_t instant_ms, int64_t interval_ms)
{
    int64_t sum;

    if (instant_ms == NEVER || interval_ms == NEVER || __builtin_add_overflow(instant_ms, interval_ms, &sum))
        return NEVER;
    return sum;
}

struct timespec clock_timespec(int64_t instant_ms)
{
    return (struct timespec){.tv_sec = instant_ms / 1000, .tv_nsec = instant_ms % 1000 * 1000000};
}

void clock_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t until_ms)
{
    struct timespec until = clock_timespec(until_ms);

    if (until_ms == NEVER)
        pthread_cond_wait(condition, mutex);
    else
        pthread_cond_timedwait(condition, mutex, &until);
}

struct time_text clock_format(int64_t instant_ms)
{
    int millis = (int)((instant_ms % 1000 + 1000) % 1000);
    time_t seconds = instant_ms / 1000 - (instant_ms % 1000 < 0);
    struct time_text out;
    struct tm parts = {0};

    gmtime_r(&seconds, &parts);
    size_t size = strftime(out.text, sizeof out.text, "%Y-%m-%dT%H:%M:%S", &parts);
    snprintf(out.text + size, sizeof out.text - size, ".%03dZ", millis);
    return out;
}
