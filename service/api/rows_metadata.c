/* Finding the heads that a post's rows are checked against. Where one is not fresh, the post is parked:
 *
 * 1. It waits a short time for the catalog.
 * 2. A table that is left without a head gets the one in state.db.
 * 3. A table that has none there either waits for as long as the catalog takes.
 *
 * These steps run on whichever thread ends the one before. The body is parsed only in the posting's own pool.
 */
#include "service/api/posting.h"

#include "base/clock.h"
#include "service/api/target.h"

struct metadata_search {
    struct posting *posting;
    struct metadata_wait wait; /* it has a want for each destination */
    bool waited, recovered;

    /* Why the rows were refused on heads that the catalog had not just confirmed. */
    struct error *refusal;
    bool has_new_head; /* since the body was last parsed */

    /* For a table whose UUID has rows in the log under another name. */
    struct metadata_wait other_wait;
    struct metadata_want other;
    struct stream_name other_name;
    size_t named; /* so many destinations have had that settled */
};

static request_handler advance, append_if_found;

static struct metadata_search *search_of(struct request *request)
{
    return ((struct posting *)request->state)->search;
}

static enum status fail_as(const struct metadata_want *want, struct error *err)
{
    *err = *want->failure;
    return want->status;
}

static void on_checked(struct metadata_wait *wait)
{
    request_resume(CONTAINER_OF(wait, struct metadata_search, wait)->posting->request, advance);
}

static void start_wait(struct request *request)
{
    struct metadata_search *search = search_of(request);

    search->waited = true;
    metadata_checks_wait(search->posting->api->metadata_checks, &search->wait);
}

static bool is_recoverable(const struct metadata_want *want)
{
    return !want->metadata && (!want->ended || want->status == STATUS_UNAVAILABLE);
}

static enum status recover(struct request *request, struct error *err)
{
    struct metadata_search *search = search_of(request);
    const struct posting *posting = search->posting;

    for (struct metadata_want *want = search->wait.wants; want < search->wait.wants + posting->count;
         want++) {
        if (is_recoverable(want))
            want->metadata = metadata_cache_recover(posting->api->metadata_cache, &request->arena,
                                                    posting->catalog, want->name);
    }
    search->recovered = true;
    return advance(request, err);
}

/* Where checks have stalled, the stored head is read first: it tells which storage the table is on. */
static bool needs_recovery(const struct metadata_search *search)
{
    const struct posting *posting = search->posting;
    bool any = false;

    for (size_t i = 0; !search->recovered && i < posting->count; i++)
        any |= is_recoverable(&search->wait.wants[i]);
    return any &&
           (search->waited || metadata_checks_have_stalled(posting->api->metadata_checks, posting->catalog));
}

static enum status advance(struct request *request, struct error *err)
{
    struct metadata_search *search = search_of(request);
    struct metadata_wait *wait = &search->wait;
    bool any_unknown = false;

    (void)err;
    if (needs_recovery(search))
        return request_continue_in(request, search->posting->api->local, recover);
    if (!search->waited)
        return request_wait(request, start_wait);
    for (struct metadata_want *want = wait->wants; want < wait->wants + wait->count; want++) {
        want->asked = !want->metadata && !want->ended;
        any_unknown |= want->asked;
    }
    if (!any_unknown)
        return request_continue_in(request, search->posting->parsers, append_if_found);
    wait->need = NEED_AN_ANSWER;
    return request_wait(request, start_wait);
}

static struct metadata_search *open_search(struct posting *posting)
{
    struct arena *arena = &posting->request->arena;

    if (posting->search)
        return posting->search;
    struct metadata_search *search = posting->search = ARENA_NEW(arena, struct metadata_search);

    search->posting = posting;
    search->wait =
        (struct metadata_wait){.arena = arena,
                               .catalog = {.view = posting->catalog, .pool = posting->catalog_pool},
                               .wants = ARENA_ARRAY(arena, struct metadata_want, posting->count),
                               .count = posting->count,
                               .done = on_checked};
    for (size_t i = 0; i < posting->count; i++) {
        const struct destination *destination = posting->destinations[i];

        search->wait.wants[i] =
            (struct metadata_want){.name = destination->name, .metadata = destination->metadata};
    }
    return search;
}

/* Has the catalog asked about the tables that lack a head or, for NEED_NEW, a confirmed one. */
static enum status search_for(struct posting *posting, enum metadata_need need, struct error *err)
{
    struct metadata_search *search = open_search(posting);

    for (struct metadata_want *want = search->wait.wants; want < search->wait.wants + posting->count;
         want++) {
        want->asked = need == NEED_NEW ? !want->confirmed : !want->metadata;
        if (!want->metadata)
            want->metadata = metadata_cache_fallback(posting->api->metadata_cache, search->wait.arena,
                                                     posting->catalog, want->name);
    }
    search->wait.need = need;
    search->waited = false;
    return advance(posting->request, err);
}

static bool is_all_confirmed(const struct posting *posting)
{
    for (size_t i = 0; i < posting->count; i++) {
        if (!posting->search || !posting->search->wait.wants[i].confirmed)
            return false;
    }
    return true;
}

/* A head that was taken on trust may lack a column that has just been added, so a refusal is checked. */
static enum status append_or_check(struct posting *posting, struct error *err)
{
    if (posting_append(posting, err) == STATUS_OK)
        return STATUS_OK;
    if (is_all_confirmed(posting) || open_search(posting)->refusal)
        return err->status;
    posting->search->refusal = ARENA_NEW(&posting->request->arena, struct error);
    *posting->search->refusal = *err;
    return search_for(posting, NEED_NEW, err);
}

static struct stream_name stream_of(const struct posting *posting, const struct destination *destination)
{
    return (struct stream_name){destination->metadata->configured.table->uuid, posting->catalog->name,
                                destination->name};
}

static bool has_other_name(const struct posting *posting, const struct destination *destination,
                           struct stream_name *other)
{
    struct stream_name own = stream_of(posting, destination);
    struct stream_report report = wal_report(posting->api->wal, &posting->request->arena, own.uuid);

    *other = report.table;
    return report.rows > 0 && !stream_name_equal(&own, &report.table);
}

static enum status settle_other_name(struct request *request, struct error *err)
{
    struct metadata_search *search = search_of(request);
    const struct posting *posting = search->posting;
    struct stream_name own = stream_of(posting, posting->destinations[search->named++]);

    if (search->other.status != STATUS_OK && search->other.status != STATUS_NOT_FOUND)
        return fail_as(&search->other, err);
    if (metadata_cache_decide_rename(posting->api->wal, &request->arena, &own, &search->other_name,
                                     search->other.metadata, err) != STATUS_OK)
        return request_refuse(request, 409, "SharedTableUuid", err);
    return request_continue_in(request, posting->parsers, append_if_found);
}

static void on_other_name_checked(struct metadata_wait *wait)
{
    request_resume(CONTAINER_OF(wait, struct metadata_search, other_wait)->posting->request,
                   settle_other_name);
}

static void start_other_wait(struct request *request)
{
    struct metadata_search *search = search_of(request);

    metadata_checks_wait(search->posting->api->metadata_checks, &search->other_wait);
}

/* Only the catalog of the other name can tell a rename from a copy. */
static enum status check_other_name(struct metadata_search *search, struct error *err)
{
    struct request *request = search->posting->request;

    search->other = (struct metadata_want){.name = search->other_name.name, .asked = true};
    search->other_wait = (struct metadata_wait){.arena = &request->arena,
                                                .need = NEED_AN_ANSWER,
                                                .wants = &search->other,
                                                .count = 1,
                                                .done = on_other_name_checked};
    if (catalogs_get(search->posting->api->registry, &request->arena, search->other_name.catalog,
                     &search->other_wait.catalog, err) != STATUS_OK)
        return settle_other_name(request, err);
    return request_wait(request, start_other_wait);
}

static enum status refuse_headless(struct request *request, const struct metadata_want *want,
                                   struct error *err)
{
    enum status status = fail_as(want, err);

    request->error_type = NULL;
    return status == STATUS_CORRUPT || status == STATUS_UNSUPPORTED
               ? request_refuse(request, 409, "TableBlocked", err)
               : target_checked(request, status, err);
}

/* The client is told where its rows may be right for a newer version of the table. */
static enum status repeat_refusal(const struct metadata_search *search, struct error *err)
{
    *err = *search->refusal;
    for (size_t i = 0; err->status == STATUS_INVALID && i < search->wait.count; i++) {
        const struct metadata_want *want = &search->wait.wants[i];

        if (!want->confirmed)
            return error_set(err, STATUS_INVALID, "%s (%s could not be loaded, and is taken as it was at %s)",
                             search->refusal->message, table_name_text(search->wait.arena, want->name),
                             clock_format(cached_metadata_state(want->metadata).checked_ms).text);
    }
    return err->status;
}

static enum status append_if_found(struct request *request, struct error *err)
{
    struct posting *posting = request->state;
    struct metadata_search *search = posting->search;

    for (size_t i = 0; i < posting->count; i++) {
        const struct metadata_want *want = &search->wait.wants[i];

        if (!want->metadata)
            return refuse_headless(request, want, err);
        if (want->metadata != posting->destinations[i]->metadata) {
            posting->destinations[i]->metadata = want->metadata;
            search->named = 0;
            search->has_new_head = true;
        }
    }
    if (search->refusal && !search->has_new_head)
        return repeat_refusal(search, err);
    request->error_type = NULL;
    for (; search->named < posting->count; search->named++) {
        if (has_other_name(posting, posting->destinations[search->named], &search->other_name))
            return check_other_name(search, err);
    }
    search->has_new_head = false;
    return append_or_check(posting, err);
}

enum status posting_find_metadata(struct request *request, struct error *err)
{
    struct posting *posting = request->state;
    struct stream_name other;
    bool trusted = true;

    for (size_t i = 0; i < posting->count; i++) {
        struct destination *destination = posting->destinations[i];

        destination->metadata = metadata_cache_peek(posting->api->metadata_cache, &request->arena,
                                                    posting->catalog, destination->name);
        if (destination->metadata && has_other_name(posting, destination, &other))
            destination->metadata = NULL;
        trusted &= destination->metadata != NULL;
    }
    return trusted ? append_or_check(posting, err) : search_for(posting, NEED_RECENT, err);
}
