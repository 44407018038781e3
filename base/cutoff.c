#include "base/cutoff.h"

#include "base/clock.h"
#include "base/memory.h"

static _Atomic int64_t cutoff_ms = NEVER;

void cutoff_set(int64_t instant_ms)
{
    cutoff_ms = instant_ms;
}

bool cutoff_has_come(void)
{
    return cutoff_ms != NEVER && clock_now_ms() >= cutoff_ms;
}

enum status cutoff_check(struct error *err)
{
    return cutoff_has_come() ? error_set(err, STATUS_CANCELLED, "Sinter is stopping") : STATUS_OK;
}

enum status cutoff_sleep(struct cancel *cancel, int64_t duration_ms, struct error *err)
{
    int64_t until_ms = clock_after(clock_now_ms(), duration_ms);

    do {
        TRY(cutoff_check(err));
        TRY(cancel_sleep(cancel, MIN(duration_ms, CUTOFF_CHECK_MS), err));
    } while ((duration_ms = until_ms - clock_now_ms()) > 0);
    return STATUS_OK;
}
