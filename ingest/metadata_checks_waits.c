/* Ending the waits of posts, with the outcome of a check or without one. */
#include "ingest/metadata_checks_inner.h"

#include "base/log.h"

static void release_lookup(struct metadata_checks *checks, struct metadata_lookup *lookup)
{
    list_remove(&lookup->link);
    if (--lookup->wait->pending == 0)
        list_append(&checks->finished, &lookup->wait->link);
}

/* A check that began before the post may have missed the table's creation, or a change that the post relies
 * on. A failure to reach the catalog is passed on all the same. */
static bool satisfies(const struct check_outcome *outcome, const struct metadata_lookup *lookup)
{
    if (!lookup->joined_late || !is_catalog_answer(outcome->status))
        return true;
    return lookup->wait->need == NEED_RECENT && outcome->still_fresh;
}

void check_deliver(struct check *check, const struct check_outcome *outcome)
{
    for (struct link *link = check->lookups.first, *next; link; link = next) {
        struct metadata_lookup *lookup = CONTAINER_OF(link, struct metadata_lookup, link);
        struct arena *arena = lookup->wait->arena;

        next = link->next;
        if (!satisfies(outcome, lookup)) {
            lookup->joined_late = false;
            continue;
        }
        lookup->ended = true;
        lookup->status = outcome->status;
        lookup->confirmed = outcome->status == STATUS_OK && !lookup->joined_late;
        if (outcome->status != STATUS_OK)
            lookup->failure = memcpy(ARENA_NEW(arena, struct error), &outcome->err, sizeof outcome->err);
        if (outcome->metadata)
            lookup->metadata = cached_metadata_retain(outcome->metadata, arena);
        else if (outcome->status == STATUS_NOT_FOUND)
            lookup->metadata = NULL;
        release_lookup(check->catalog->checks, lookup);
    }
}

bool check_time_out_lookups(struct check *check)
{
    bool is_first_time = false;

    for (struct link *link = check->lookups.first, *next; link; link = next) {
        struct metadata_lookup *lookup = CONTAINER_OF(link, struct metadata_lookup, link);

        next = link->next;
        if (lookup->wait->need == NEED_AN_ANSWER)
            continue;
        is_first_time |= !lookup->wait->gave_up;
        lookup->wait->gave_up = true;
        release_lookup(check->catalog->checks, lookup);
    }
    return is_first_time;
}

void checks_unlock_and_finish(struct metadata_checks *checks)
{
    struct list finished = {0};
    struct buffer warning = checks->warning;

    checks->warning = (struct buffer){0};
    while (checks->finished.first)
        list_append(&finished, checks->finished.first);
    pthread_mutex_unlock(&checks->mutex);
    if (warning.size > 0)
        log_warning("%s", buffer_text(&warning));
    buffer_free(&warning);
    for (struct link *link; (link = list_take_first(&finished));) {
        struct metadata_wait *wait = CONTAINER_OF(link, struct metadata_wait, link);

        wait->done(wait);
    }
}
