/* Loads at /iceberg. A statement begins with a load, and commits nothing if it finds no row to change. So the
 * load of a client that may write waits until the table has every row that was acknowledged before it, even
 * if it sends an ETag.
 *
 * The log knows tables by their UUIDs, and only a load tells which UUID a name has. The table is therefore
 * loaded first, and that load is the reply unless the log may have had rows for it. On a forwarded catalog it
 * also shows that the client may see the table. A 304 does not tell the UUID, so a cache of fixed size has it
 * for each name and ETag. While the log is empty, none of this is needed. */
#include "service/iceberg-rest/flush_wait.h"

#include "base/clock.h"
#include "base/text.h"
#include "service/iceberg-rest/uuid_cache.h"

#define FENCE_CHECK_INTERVAL_MS SECOND_MS

/* This needs no load, so it works on a table whose flush keeps failing. */
#define COMMIT_THAT_OPTS_OUT                                                                                 \
    "{\"requirements\":[],\"updates\":[{\"action\":\"set-properties\","                                      \
    "\"updates\":{\"sinter.flush.on-load\":\"false\"}}]}"

/* One load, which is not the reply yet. */
struct loaded {
    struct table *table;     /* from an SQL catalog */
    struct http_reply reply; /* from a forwarded one */
    bool unchanged;          /* since the ETag that was sent */
    const char *uuid;        /* NULL if unchanged, or refused, or the table has none */
    const char *etag;        /* of the version that was found, or NULL */
};

/* Java's library refreshes before each commit, and fails the statement if it then finds new rows that its
 * scan would have matched. A forwarded catalog does not tell what its clients may do. */
static bool may_begin_a_write(struct call *call)
{
    return !is_java_refresh(call->request) &&
           (call->forwarded || request_has_role(call->request, ROLE_WRITE));
}

static enum status load_as_it_is(struct call *call, struct error *err)
{
    return call->forwarded ? forward_request(call, err) : table_load(call, err);
}

static enum status refuse_load(struct call *call, struct error *err)
{
    return error_recast(
        err, STATUS_UNAVAILABLE,
        "%s lacks rows that were posted to it; try again, or read it at /iceberg-fresh. To load "
        "it without them, first POST %s to %.300s. The cause",
        table_name_text(call->arena, call_table_name(call)), COMMIT_THAT_OPTS_OUT, call->request->path);
}

/* An instance that has been fenced off from the log lacks the rows that its successor has acknowledged.
 * Looking for the fence takes a request to object storage, so one load a second does it at most. No load
 * fails because that storage is down. */
static enum status check_fence(struct iceberg_rest *rest, struct error *err)
{
    struct wal *wal = rest->config.wal;
    int64_t due_ms = rest->fence_check_due_ms;

    /* The thread that sets the time to NEVER makes the check. */
    if (due_ms <= clock_now_ms() &&
        atomic_compare_exchange_strong(&rest->fence_check_due_ms, &due_ms, NEVER)) {
        enum status status = wal_confirm(wal, err);

        rest->fence_check_due_ms = clock_now_ms() + FENCE_CHECK_INTERVAL_MS;
        if (status == STATUS_OK)
            return STATUS_OK;
    }
    /* A log that a failed sync has stopped still has all its rows, and is confirmed. */
    return wal_check(wal, err) == STATUS_OK ? STATUS_OK : wal_confirm(wal, err);
}

/* The first load */

/* Parsing costs more than all the rest of forwarding, so the text is searched for the key. The reply is
 * parsed only if the key is missing, comes twice, or is not followed by a UUID. */
static enum status find_uuid(struct call *call, const struct http_reply *reply, const char **uuid,
                             struct error *err)
{
    static const char key[] = "\"table-uuid\"";
    const char *found = reply->body.data ? strstr((const char *)reply->body.data, key) : NULL;
    struct json *result;

    if (found && !strstr(found + 1, key)) {
        const char *value = found + strlen(key);

        value += strspn(value, ": \t\r\n");
        *uuid = *value == '"' ? arena_strndup(call->arena, value + 1, strcspn(value + 1, "\"")) : NULL;
        if (text_is_uuid(*uuid))
            return STATUS_OK;
    }
    TRY(forward_json(call, reply, &result, err));
    *uuid = json_get_text(json_get(result, "metadata"), "table-uuid");
    return STATUS_OK;
}

static enum status load(struct call *call, const char *etag, struct loaded *loaded, struct error *err)
{
    *loaded = (struct loaded){0};
    if (!call->forwarded) {
        TRY(table_fetch(call, etag, &loaded->table, err));
        loaded->unchanged = !loaded->table;
        loaded->uuid = loaded->table ? loaded->table->uuid : NULL;
        loaded->etag = table_etag(call, loaded->table);
        return STATUS_OK;
    }
    TRY(forward_send(call, etag, &loaded->reply, err));
    loaded->unchanged = loaded->reply.code == 304;
    loaded->etag = http_header(&loaded->reply.headers, "ETag");
    return loaded->reply.code == 200 ? find_uuid(call, &loaded->reply, &loaded->uuid, err) : STATUS_OK;
}

/* For the table's name and, unless that is NULL, one of its ETags. */
static uint64_t key_of(struct call *call, const char *etag)
{
    uint64_t key = hash_bytes(bytes_of_text(call->path), call->catalog->hash);

    return hash_bytes(bytes_of_text(etag ? etag : ""), hash_bytes(bytes_of_text(call->catalog->name), key));
}

static const char *cached_uuid(struct call *call, const char *etag)
{
    return uuid_cache_get(call->rest->uuids, call->arena, key_of(call, etag));
}

/* A 304 has no UUID. Unless the cache has it for the client's ETag, the whole table is loaded after all. */
static enum status load_with_uuid(struct call *call, struct loaded *loaded, struct error *err)
{
    const char *etag = request_header(call->request, "If-None-Match");

    TRY(load(call, etag, loaded, err));
    if (loaded->unchanged)
        loaded->uuid = cached_uuid(call, etag);
    if (loaded->unchanged && !loaded->uuid)
        TRY(load(call, NULL, loaded, err));
    if (loaded->etag)
        uuid_cache_put(call->rest->uuids, key_of(call, loaded->etag), loaded->uuid);
    uuid_cache_put(call->rest->uuids, key_of(call, NULL), loaded->uuid);
    return STATUS_OK;
}

static enum status reply_with(struct call *call, const struct loaded *loaded, struct error *err)
{
    if (call->forwarded)
        return forward_reply(call, &loaded->reply, err);
    return table_reply(call, loaded->table, err);
}

enum status flushed_load(struct call *call, struct error *err)
{
    struct wal *wal = call->rest->config.wal;
    struct loaded loaded;

    if (!may_begin_a_write(call))
        return load_as_it_is(call, err);
    TRY(check_fence(call->rest, err));
    begin_statement(call);
    if (!wal_has_rows(wal))
        return load_as_it_is(call, err);
    const char *expected_uuid = cached_uuid(call, NULL);
    bool had_rows = has_rows_to_flush(wal_report(wal, call->arena, expected_uuid));

    if (had_rows && !call->forwarded)
        return flush_wait_begin(call, load_as_it_is, refuse_load, err);
    TRY(load_with_uuid(call, &loaded, err));

    struct stream_report stream = wal_report(wal, call->arena, loaded.uuid);
    bool was_ever_posted_to = stream.table.uuid != NULL;
    bool was_flushed_before = text_equal(loaded.uuid, expected_uuid) && !had_rows;

    if (!was_ever_posted_to || was_flushed_before)
        return reply_with(call, &loaded, err);
    if (has_rows_to_flush(stream))
        return flush_wait_begin(call, load_as_it_is, refuse_load, err);
    /* There are no rows now, but a flush may have landed after the first load. */
    return load_as_it_is(call, err);
}
