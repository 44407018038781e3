/* Appending a post's rows to the log, once for each Idempotency-Key, and the reply. */
#include "service/api/posting.h"

#include "base/clock.h"
#include "base/map.h"
#include "base/metrics.h"
#include "tables/wait_reasons.h"

enum {
    MAX_KEY_BYTES = 255
};

static enum status check_destination(struct posting *posting, const struct destination *destination,
                                     struct error *err)
{
    const char *name = table_name_text(&posting->request->arena, destination->name);

    if (!catalog_view_manages(posting->catalog, destination->name)) {
        error_set(err, STATUS_CONFLICT, "%s takes no rows: %s", name,
                  wait_reason_explain(&posting->request->arena,
                                      &(struct wait_reason){.kind = WAIT_REASON_OBSERVED}));
        return request_refuse(posting->request, 409, "NotManaged", err);
    }
    if (destination->metadata->refusal) {
        error_set(err, STATUS_CONFLICT, "%s takes no rows: %s", name, destination->metadata->refusal);
        return request_refuse(posting->request, 409, "TableBlocked", err);
    }
    return STATUS_OK;
}

static const char *count_member(struct arena *arena, const char *name, uint32_t count)
{
    return count > 0 ? arena_printf(arena, ",\"%s\":%u", name, count) : "";
}

static const char *receipt_text(struct arena *arena, const struct wal_receipt *receipt)
{
    return arena_printf(arena, "{\"rows\":%lld,\"sequence\":%lld%s%s}", (long long)receipt->row_count,
                        (long long)receipt->sequence,
                        count_member(arena, "title-lines", receipt->skipped.titles),
                        count_member(arena, "repeated-headers", receipt->skipped.headers));
}

enum status posting_answer(struct request *request, struct error *err)
{
    static const struct {
        int code;
        const char *type;
    } refusals[] = {
        [REFUSED_KEY_REUSED] = {422, "IdempotencyKeyReused"}, [REFUSED_HELD] = {409, "RowsHeld"},
        [REFUSED_OTHER_NAME] = {409, "SharedTableUuid"},      [REFUSED_BACKLOG] = {429, "BacklogFull"},
        [REFUSED_DISK_FULL] = {507, "InsufficientStorage"},
    };
    const struct posting *posting = request->state;
    const struct wal_append *append = &posting->append;

    if (posting->failure.status != STATUS_OK) {
        *err = posting->failure;
        return append->refusal ? request_refuse(request, refusals[append->refusal].code,
                                                refusals[append->refusal].type, err)
                               : err->status;
    }
    if (append->receipt.replayed)
        reply_header(request, "Idempotent-Replayed", "true");
    if (!posting->dry_run)
        metrics_observe(TIME_APPEND, clock_steady_us() - posting->start_us);
    return reply_text(request, 200, "application/json", receipt_text(&request->arena, &append->receipt));
}

static void on_appended(struct wal_append *append, const struct error *failure)
{
    struct posting *posting = CONTAINER_OF(append, struct posting, append);

    if (failure)
        posting->failure = *failure;
    request_resume(posting->request, posting_answer);
}

static void start_append(struct request *request)
{
    struct posting *posting = request->state;

    posting->append.done = on_appended;
    wal_append(posting->api->wal, &posting->append);
}

/* A key belongs to one table, by its UUID, or to one pattern of a catalog. */
static enum status read_key(struct posting *posting, struct error *err)
{
    const char *key = request_header(posting->request, "Idempotency-Key");

    if (!key || posting->dry_run)
        return STATUS_OK;
    if (!*key || strlen(key) > MAX_KEY_BYTES)
        return error_set(err, STATUS_INVALID, "an Idempotency-Key is 1 to %d bytes", MAX_KEY_BYTES);
    const char *uuid =
        posting->route_field ? NULL : posting->destinations[0]->metadata->configured.table->uuid;
    struct bytes name =
        bytes_of_text(arena_printf(&posting->request->arena, "%s\n%s\n%s", uuid ? "" : posting->catalog->name,
                                   uuid                   ? uuid
                                   : posting->route_field ? posting->pattern
                                                          : "",
                                   key));

    posting->append.key =
        (struct wal_key){{hash_bytes(name, 1), hash_bytes(name, 2) | 1}, hash_bytes(posting->body, 0)};
    return STATUS_OK;
}

enum status posting_recall(struct posting *posting, bool *known, struct error *err)
{
    struct wal_append *append = &posting->append;

    TRY(read_key(posting, err));
    *known = append->key.name[1] && wal_recall(posting->api->wal, &append->key, &append->receipt);
    return STATUS_OK;
}

/* A retry is answered before anything is checked, since the table may have changed since it was accepted. */
enum status posting_append(struct posting *posting, struct error *err)
{
    struct wal_append *append = &posting->append;
    bool is_retry;

    TRY(posting_recall(posting, &is_retry, err));
    if (is_retry)
        return posting_answer(posting->request, err);
    for (size_t i = 0; i < posting->count; i++)
        TRY(check_destination(posting, posting->destinations[i], err));
    TRY(posting_encode(posting, err));
    append->receipt.skipped = append->skipped;
    for (size_t i = 0; posting->dry_run && i < append->part_count; i++)
        append->receipt.row_count += append->parts[i].row_count;
    return append->part_count > 0 && !posting->dry_run ? request_wait(posting->request, start_append)
                                                       : posting_answer(posting->request, err);
}
