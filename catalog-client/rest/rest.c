/* Loading and committing by Iceberg's REST protocol (rest-catalog-open-api.yaml). The catalog applies a
 * commit, and writes the metadata.
 *
 * The reply to a commit is not enough to go by. A gateway may send the request twice, which turns a success
 * into a refusal, and a catalog may acknowledge what it drops. So after a commit that adds a snapshot, the
 * table is loaded again:
 *
 *   Reply      The table shows                      Result
 *   either     the snapshot                         success
 *   success    too little to tell, or is not read   success if the reply shows the snapshot
 *   refusal    another commit in its place          the refusal, where a bad request becomes a conflict
 *   refusal    no change                            the refusal if it is a bad request or a 403; after any
 *                                                   other, a first send may still be under way
 *
 * Every other case is STATUS_OUTCOME_UNKNOWN, as are a 5xx, a time-out and a lost connection. */
#include "base/text.h"
#include "catalog-client/rest/client.h"
#include "catalog-client/rest/history.h"
#include "catalog-client/rest/listing.h"
#include "catalog-client/rest/nessie.h"
#include "catalog-client/rest/vending.h"
#include "formats/iceberg/commit.h"
#include "formats/iceberg/list_order.h"
#include "formats/iceberg/outcome.h"

/* One table of one catalog. */
struct resource {
    struct rest_client *client;
    const struct rest_config *config;
    struct table_name name;
    const char *url;
};

static enum status rest_open(const char *name, const struct json *properties, bool create,
                             struct catalog **out, struct error *err)
{
    struct rest_client *client;

    (void)create;
    TRY(rest_client_new(name, properties, &client, err));
    client->catalog.backend = &rest_backend;
    *out = &client->catalog;
    return STATUS_OK;
}

static void rest_close(struct catalog *catalog)
{
    rest_client_release(rest_client_of(catalog));
}

static struct table_name rest_normalize(struct arena *arena, struct table_name name)
{
    (void)arena;
    return name;
}

static enum status rest_probe(struct catalog *catalog, struct error *err)
{
    const struct rest_config *config;

    return rest_client_config(rest_client_of(catalog), true, &config, err);
}

static enum status no_such_table(const struct resource *resource, struct arena *arena, struct error *err)
{
    return error_set(err, STATUS_NOT_FOUND, "catalog %s has no table %s", resource->client->name,
                     table_name_text(arena, resource->name));
}

static enum status locate_table(struct catalog *catalog, struct arena *arena, struct table_name name,
                                struct resource *resource, struct error *err)
{
    *resource = (struct resource){.client = rest_client_of(catalog), .name = name};
    TRY(rest_client_config(resource->client, false, &resource->config, err));
    resource->url = rest_table_url(resource->config, arena, name);
    return resource->url ? STATUS_OK : no_such_table(resource, arena, err);
}

static enum status explain_404(const struct resource *resource, struct arena *arena,
                               const struct http_reply *reply, struct error *err)
{
    enum rest_missing missing = rest_what_is_missing(rest_explain(resource->client, arena, reply, err));

    if (missing == MISSING_TABLE)
        return no_such_table(resource, arena, err);
    if (missing == MISSING_METADATA_FILE)
        return error_recast(err, STATUS_CORRUPT, "the metadata cannot be read");
    return STATUS_UNAVAILABLE;
}

static enum status check_in(struct catalog *catalog, struct arena *arena, struct table_name name,
                            struct error *err)
{
    struct resource resource;
    struct http_reply reply;

    TRY(locate_table(catalog, arena, name, &resource, err));
    if (rest_has_endpoint(resource.config, "HEAD " ENDPOINT_TABLE)) {
        TRY(rest_call(resource.client, resource.config, arena,
                      (struct rest_request){.method = "HEAD", .url = resource.url}, &reply, err));
        if (http_is_success(reply.code))
            return STATUS_OK;
    }
    /* A refusal of HEAD has no body to say why. */
    TRY(rest_call(resource.client, resource.config, arena,
                  (struct rest_request){.url = arena_printf(arena, "%s?snapshots=refs", resource.url)},
                  &reply, err));
    if (reply.code == 404) {
        enum status status = explain_404(&resource, arena, &reply, err);

        /* A table whose metadata file is missing still exists. */
        return status == STATUS_CORRUPT ? STATUS_OK : status;
    }
    if (reply.code == 200)
        return STATUS_OK;
    rest_explain(resource.client, arena, &reply, err);
    return STATUS_UNAVAILABLE;
}

static enum status rest_check(struct catalog *catalog, struct table_name name, struct error *err)
{
    struct arena arena = {0};
    enum status status = check_in(catalog, &arena, name, err);

    arena_release(&arena);
    return status;
}

/* Puts a LoadTableResult in the arena. Where an ETag shows that the version is still `known`, it is NULL. */
static enum status fetch_table(const struct resource *resource, struct arena *arena, struct arena *scratch,
                               uint64_t known, struct json **result, struct error *err)
{
    struct load_cache_entry entry = load_cache_get(resource->client->load_cache, scratch, resource->url);
    struct rest_request request = {.url = resource->url, .wants_credentials = true};
    bool conditional = entry.etag && entry.version == known;
    struct http_reply reply;

    *result = NULL;
    if (conditional) {
        strings_add(scratch, &request.headers, "If-None-Match");
        strings_add(scratch, &request.headers, entry.etag);
    }
    TRY(rest_call(resource->client, resource->config, scratch, request, &reply, err));
    if (reply.code == 304 && conditional)
        return STATUS_OK;
    if (reply.code == 404)
        return explain_404(resource, scratch, &reply, err);
    TRY(rest_reply_json(resource->client, arena, &reply, result, err));

    const char *location = json_get_text(*result, "metadata-location");
    if (!location || json_kind(json_get(*result, "metadata")) != JSON_OBJECT)
        return error_set(err, STATUS_UNAVAILABLE, "catalog %s sent no metadata, or not its location",
                         resource->client->name);
    load_cache_put(resource->client->load_cache, resource->url,
                   (struct load_cache_entry){catalog_version_of(location),
                                             http_header(&reply.headers, "ETag"),
                                             json_get_text(json_get(*result, "config"), "token")});
    return STATUS_OK;
}

/* See `commit_refusal` in struct table. */
static const char *commit_refusal_of(const struct rest_config *config, const struct table *table)
{
    if (!rest_has_endpoint(config, "POST " ENDPOINT_TABLE))
        return "the catalog is read-only: it offers no commits";
    return nessie_commit_refusal(config, table);
}

static enum status to_table(const struct resource *resource, struct arena *arena, const struct json *result,
                            struct table **table, struct error *err)
{
    const char *location = json_get_text(result, "metadata-location");
    const char *planning = json_get_text(json_get(result, "config"), "scan-planning-mode");
    const struct storage *storage;

    if (!planning)
        planning = json_get_text(resource->config->properties, "scan-planning-mode");
    if (planning && strcasecmp(planning, "server") == 0)
        return error_set(err, STATUS_UNSUPPORTED, "catalog %s lets no client read this table's manifests",
                         resource->client->name);
    TRY(rest_table_storage(resource->client, arena, resource->url, result, &storage, err));
    /* Lakekeeper sends snapshots, schemas and specs in no order. */
    metadata_sort_by_ids(json_get(result, "metadata"));
    if (table_from_json(arena, storage, location, json_get(result, "metadata"), table, err) != STATUS_OK) {
        *table = NULL;
        return table_file_error(err, "metadata file", location);
    }
    (*table)->commit_refusal = commit_refusal_of(resource->config, *table);
    return STATUS_OK;
}

static enum status rest_load(struct catalog *catalog, struct arena *arena, struct table_name name,
                             uint64_t known, struct table **table, struct error *err)
{
    struct arena scratch = {0};
    struct resource resource;
    struct json *result;

    TRY(locate_table(catalog, arena, name, &resource, err));
    enum status status = fetch_table(&resource, arena, &scratch, known, &result, err);

    arena_release(&scratch);
    TRY(status);
    if (!result || catalog_version_of(json_get_text(result, "metadata-location")) == known)
        return STATUS_OK;
    return to_table(&resource, arena, result, table, err);
}

static enum status read_outcome(const struct resource *resource, struct arena *arena,
                                const struct snapshot *sent, enum commit_outcome *outcome, struct error *err)
{
    struct json *result;
    struct table *head;

    TRY(fetch_table(resource, arena, arena, NO_VERSION, &result, err));
    TRY(to_table(resource, arena, result, &head, err));
    *outcome = commit_outcome(head, sent);
    return STATUS_OK;
}

/* A CommitTableResponse has the metadata as the commit left it. */
static bool reply_shows_snapshot(struct arena *arena, const struct http_reply *reply, int64_t snapshot_id)
{
    struct json *body;
    struct error ignored;

    return json_parse(arena, reply->body, METADATA_JSON_DEPTH, &body, &ignored) == STATUS_OK &&
           json_get_int64(json_get(body, "metadata"), "current-snapshot-id", NO_SNAPSHOT) == snapshot_id;
}

/* The table cannot tell once a later commit has hidden this one. The reply is believed then, which is safe
 * because no file is deleted after a success. */
static enum status confirm_success(const struct resource *resource, struct arena *arena,
                                   const struct snapshot *sent, const struct http_reply *reply,
                                   struct error *err)
{
    enum commit_outcome outcome = COMMIT_UNPROVEN;
    enum status status = read_outcome(resource, arena, sent, &outcome, err);

    if (outcome == COMMIT_LANDED)
        return STATUS_OK;
    if (outcome == COMMIT_UNPROVEN && reply_shows_snapshot(arena, reply, sent->id))
        return STATUS_OK;
    if (status != STATUS_OK)
        return error_recast(err, STATUS_OUTCOME_UNKNOWN, "it was accepted; reading the commit back");
    return error_set(err, STATUS_OUTCOME_UNKNOWN, "catalog %s accepted the commit, and does not show it",
                     resource->client->name);
}

/* `err` has the refusal. The caller deletes the commit's files after one, so it must be certain. */
static enum status confirm_refusal(const struct resource *resource, struct arena *arena,
                                   const struct snapshot *sent, struct error *err)
{
    enum commit_outcome outcome;
    struct error failure;

    if (read_outcome(resource, arena, sent, &outcome, &failure) != STATUS_OK)
        return error_set_cause(err, STATUS_OUTCOME_UNKNOWN, failure.cause, "%s; reading the commit back: %s",
                               err->message, failure.message);
    if (outcome == COMMIT_LANDED)
        return STATUS_OK;
    /* To Lakekeeper, and to Java's server before 1.11, a stale sequence number or row id is a bad request.
     * One that is bad for another reason is refused again on the new head. */
    if (outcome == COMMIT_OVERTAKEN && err->status == STATUS_INVALID)
        err->status = STATUS_CONFLICT;
    /* An earlier send of the same request would have been refused too, so none can still be under way. */
    bool is_always_refused = err->status == STATUS_INVALID || err->denied;

    if (outcome == COMMIT_OVERTAKEN || (outcome == COMMIT_OPEN && is_always_refused))
        return err->status;
    return error_recast(err, STATUS_OUTCOME_UNKNOWN, "it may have been sent twice");
}

static const char *commit_text(struct arena *arena, struct table_name name, const struct table *base,
                               const struct json *commit)
{
    struct json *body = json_copy(arena, commit), *identifier = json_put_object(body, "identifier");
    struct json *levels = json_put_array(identifier, "namespace");
    char *rest = arena_strdup(arena, name.namespace);

    while (rest)
        json_put_text(levels, NULL, strsep(&rest, (const char[]){NAMESPACE_SEPARATOR, '\0'}));
    json_put_text(identifier, "name", name.table);
    nessie_adapt_commit(base, body);
    return json_print(body);
}

static enum status commit_in(struct catalog *catalog, struct arena *arena, struct table_name name,
                             const struct table *base, const struct json *commit, struct error *err)
{
    struct resource resource;
    struct http_reply reply;

    TRY(locate_table(catalog, arena, name, &resource, err));
    const char *refusal = commit_refusal_of(resource.config, base);

    if (refusal)
        return error_set(err, STATUS_INVALID, "catalog %s: %s", resource.client->name, refusal);

    struct rest_request request = {
        .method = "POST",
        .url = resource.url,
        .body = bytes_of_text(commit_text(arena, name, base, commit)),
        .token = load_cache_get(resource.client->load_cache, arena, resource.url).token};
    TRY(rest_call(resource.client, resource.config, arena, request, &reply, err));

    struct snapshot sent = commit_sent_snapshot(commit);

    if (http_is_success(reply.code))
        return sent.json ? confirm_success(&resource, arena, &sent, &reply, err) : STATUS_OK;
    const char *type = rest_explain(resource.client, arena, &reply, err);

    err->status = rest_commit_status(reply.code, type);
    if (err->status == STATUS_OUTCOME_UNKNOWN || !sent.json)
        return err->status;
    return confirm_refusal(&resource, arena, &sent, err);
}

static enum status rest_commit(struct catalog *catalog, struct table_name name, const struct table *base,
                               const struct json *commit, struct error *err)
{
    struct arena arena = {0};
    enum status status = commit_in(catalog, &arena, name, base, commit, err);

    arena_release(&arena);
    return status;
}

const struct catalog_backend rest_backend = {
    .type = "rest",
    .open = rest_open,
    .close = rest_close,
    .normalize = rest_normalize,
    .probe = rest_probe,
    .check = rest_check,
    .load = rest_load,
    .commit = rest_commit,
    .check_shows_all = rest_check_shows_all,
    .list_namespaces = rest_list_namespaces,
    .list_tables = rest_list_tables,
};
