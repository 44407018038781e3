/* From an s3:// URI to its client, region and URL. The bucket goes into the path, and not the host name, if
 * the settings ask for that, if the endpoint is an IP address, or if the name is not one label of a host
 * name. */
#include "storage/s3/client.h"

#include "base/aws/partition.h"
#include "base/map.h"
#include "base/text.h"
#include "base/url.h"

#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-"

enum {
    MAX_LEARNED_REGIONS = 256
};

/* Buckets that turned out to be in another region than was set; the oldest is replaced. */
static struct {
    uint64_t bucket;
    char region[AWS_MAX_REGION_BYTES + 1];
} learned[MAX_LEARNED_REGIONS];
static size_t learned_count;
static pthread_mutex_t learned_mutex = PTHREAD_MUTEX_INITIALIZER;

const struct s3_client *s3_client_for(const struct storage *storage, const char *uri)
{
    const struct s3_access *access = storage->s3;
    const struct s3_scope *best = access->scopes;

    for (const struct s3_scope *scope = best + 1; scope < access->scopes + access->scope_count; scope++) {
        /* The schemes are left out of the comparison, since s3, s3a and s3n are the same. */
        bool covers = text_starts_with(strchr(uri, ':'), strchr(scope->prefix, ':'));

        if (covers && strlen(scope->prefix) > strlen(best->prefix))
            best = scope;
    }
    return &best->client;
}

uint64_t storage_cache_scope(const struct storage *storage, const char *uri)
{
    const char *endpoint =
        storage->s3 && storage_is_remote(uri) ? s3_client_for(storage, uri)->endpoint : NULL;

    return hash_bytes(bytes_of_text(endpoint ? endpoint : ""), storage->s3 ? storage->s3->catalog_id : 0);
}

const char *s3_key(const char *uri)
{
    struct bytes bucket = storage_bucket(uri);
    const char *end = (const char *)bucket.data + bucket.size;

    return *end ? end + 1 : end;
}

const char *s3_bucket(struct arena *arena, const char *uri)
{
    struct bytes bucket = storage_bucket(uri);

    return arena_strndup(arena, (const char *)bucket.data, bucket.size);
}

/* AWS reserves the suffix. */
bool s3_is_in_table_bucket(const char *uri)
{
    static const char suffix[] = "--table-s3";
    struct bytes bucket = storage_bucket(uri);
    size_t size = strlen(suffix);

    return bucket.size > size && memcmp(bucket.data + bucket.size - size, suffix, size) == 0;
}

const char *s3_peer(struct arena *arena, const struct s3_client *client, const char *bucket)
{
    struct url endpoint;
    struct error err;

    /* The origin has no user or password. */
    if (client->endpoint && url_parse(arena, client->endpoint, &endpoint, &err) == STATUS_OK)
        return arena_printf(arena, "s3://%s at %s", bucket, endpoint.origin);
    return arena_printf(arena, "s3://%s", bucket);
}

uint64_t s3_table_of(const char *uri)
{
    const char *path = (const char *)storage_bucket(uri).data;
    const char *table_end = NULL, *folder_end = path;

    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        if (text_starts_with(slash, "/metadata/") || text_starts_with(slash, "/data/"))
            table_end = slash;
        folder_end = slash;
    }
    return hash_bytes(bytes_of(path, (size_t)((table_end ? table_end : folder_end) - path)), 0) | 1;
}

static uint64_t bucket_hash(struct arena *arena, const struct s3_client *client, const char *bucket)
{
    const char *name = arena_printf(arena, "%s %s", client->endpoint ? client->endpoint : "", bucket);

    return hash_bytes(bytes_of_text(name), 0);
}

static char *find_learned(uint64_t bucket)
{
    for (size_t i = 0; i < MIN(learned_count, MAX_LEARNED_REGIONS); i++) {
        if (learned[i].bucket == bucket)
            return learned[i].region;
    }
    return NULL;
}

const char *s3_region(struct arena *arena, const struct s3_client *client, const char *bucket)
{
    uint64_t hash = bucket_hash(arena, client, bucket);

    pthread_mutex_lock(&learned_mutex);
    const char *region = find_learned(hash);
    region = region ? arena_strdup(arena, region) : client->region;
    pthread_mutex_unlock(&learned_mutex);
    return region;
}

bool s3_learn_region(struct arena *arena, const struct s3_client *client, const char *bucket,
                     const char *region)
{
    uint64_t hash = bucket_hash(arena, client, bucket);

    if (!aws_is_region(region))
        return false;
    pthread_mutex_lock(&learned_mutex);
    char *slot = find_learned(hash);
    if (!slot) {
        learned[learned_count % MAX_LEARNED_REGIONS].bucket = hash;
        slot = learned[learned_count++ % MAX_LEARNED_REGIONS].region;
    }
    memcpy(slot, region, strlen(region) + 1);
    pthread_mutex_unlock(&learned_mutex);
    return true;
}

enum status s3_url(struct arena *arena, const struct s3_client *client, const char *region,
                   const struct s3_request *request, const char **url, struct error *err)
{
    const char *bucket = s3_bucket(arena, request->uri);
    const char *key = request->of_bucket ? "" : s3_key(request->uri);
    struct buffer *out = buffer_in(arena);
    struct url base;

    /* Without a key, a request for an object would be one for its bucket. */
    if (!*bucket || (!*key && !request->of_bucket))
        return error_set(err, STATUS_UNSUPPORTED, "it is not of the form s3://bucket/key");
    TRY(url_parse(arena, client->endpoint ? client->endpoint : aws_service_url(arena, "s3", region), &base,
                  err));

    /* A bucket with a dot in its name is not covered by the endpoint's certificate. */
    bool is_host_label = bucket[strspn(bucket, HOST_CHARACTERS)] == '\0';
    bool in_host = is_host_label && !client->path_style && !url_host_is_address(&base);

    buffer_printf(out, "%s://", base.scheme);
    if (in_host)
        buffer_printf(out, "%s.", bucket);
    buffer_printf(out, "%s%s%s", base.authority, base.path, text_ends_with(base.path, "/") ? "" : "/");
    if (!in_host)
        buffer_printf(out, "%s%s", url_encode(arena, bucket, ""), *key ? "/" : "");
    buffer_add_text(out, url_encode(arena, key, "/"));
    if (request->query)
        buffer_printf(out, "?%s", request->query);
    *url = buffer_text(out);
    return STATUS_OK;
}
