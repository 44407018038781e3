#include "catalog-client/outage.h"

#include "base/blocking.h"
#include "base/clock.h"
#include "base/units.h"

enum {
    PROBE_INTERVAL_US = 1000 * 1000
};

enum status outage_read_timeout(const struct json *properties, int64_t *timeout_ms, struct error *err)
{
    const char *text = json_get_text(properties, "timeout");

    TRY_IN(units_parse_duration(text ? text : "30s", 0, timeout_ms, err), "timeout");
    if (*timeout_ms <= 0 || *timeout_ms > HOUR_MS)
        return error_set(err, STATUS_INVALID, "timeout must be above 0 and at most 1h");
    return STATUS_OK;
}

static bool has_probe_under_way(const struct outage *outage, const struct outage_call *call)
{
    for (struct link *link = outage->waiting.last; link; link = link->previous) {
        const struct outage_call *other = CONTAINER_OF(link, struct outage_call, link);

        if (other->key == call->key || call->start_us - other->start_us < PROBE_INTERVAL_US)
            return true;
    }
    return false;
}

enum status outage_enter(struct outage *outage, struct outage_call *call, uint64_t key, struct error *err)
{
    enum status status = STATUS_OK;

    *call = (struct outage_call){.key = key, .start_us = clock_steady_us()};
    pthread_mutex_lock(&outage->mutex);
    if (outage->last == CONTACT_TIMED_OUT && has_probe_under_way(outage, call))
        status = error_set_cause(err, STATUS_UNAVAILABLE, outage->last_timeout.cause, "%s",
                                 outage->last_timeout.message);
    else
        list_append(&outage->waiting, &call->link);
    pthread_mutex_unlock(&outage->mutex);
    return status;
}

void outage_leave(struct outage *outage, struct outage_call *call, enum contact contact,
                  const struct error *failure)
{
    pthread_mutex_lock(&outage->mutex);
    bool others_were_answered = outage->answered_us > call->start_us;
    /* Sinter itself has given up on it, which says nothing about the catalog. */
    bool was_broken_off = contact == CONTACT_FAILED && blocking_is_interrupted();

    list_remove(&call->link);
    if (!was_broken_off)
        outage->last = contact == CONTACT_TIMED_OUT && others_were_answered ? CONTACT_FAILED : contact;
    if (contact == CONTACT_ANSWERED)
        outage->answered_us = clock_steady_us();
    if (contact == CONTACT_TIMED_OUT)
        outage->last_timeout = *failure;
    pthread_mutex_unlock(&outage->mutex);
}

void outage_note(struct outage *outage, enum contact contact)
{
    pthread_mutex_lock(&outage->mutex);
    outage->last = contact;
    pthread_mutex_unlock(&outage->mutex);
}

bool outage_is_on(struct outage *outage)
{
    pthread_mutex_lock(&outage->mutex);
    bool on = outage->last != CONTACT_ANSWERED;
    pthread_mutex_unlock(&outage->mutex);
    return on;
}
