/* Making a catalog's or a table's access to S3 from its properties and vended credentials. */
#include "storage/s3/client.h"

#include "base/text.h"

#include <stdlib.h>

static bool is_s3_property(const char *key)
{
    return text_starts_with(key, "s3.") || text_starts_with(key, "client.") ||
           text_equal(key, "rest.signing-region");
}

static bool has_keys(const struct json *properties)
{
    return json_get(properties, "s3.access-key-id") || json_get(properties, "client.access-key-id");
}

/* New keys replace the whole identity, since an earlier session token, expiry or role does not belong to
 * them. */
static void override_properties(struct json *properties, const struct json *changes)
{
    static const char *const identity_keys[] = {
        "s3.access-key-id",
        "s3.secret-access-key",
        "s3.session-token",
        "s3.role-arn",
        "client.access-key-id",
        "client.secret-access-key",
        "client.session-token",
        "client.role-arn",
        "s3.anonymous",
        "client.assume-role.arn",
        "s3.session-token-expires-at-ms",
    };

    for (size_t i = 0; has_keys(changes) && i < COUNT_OF(identity_keys); i++)
        json_remove(properties, identity_keys[i]);
    for (struct json_member member = {0}; json_next(changes, &member);) {
        if (is_s3_property(member.key) && json_scalar_text(member.value))
            json_put_text(properties, member.key, json_scalar_text(member.value));
    }
}

/* Java writes the bare scheme for all of S3. */
static const char *prefix_of(struct arena *arena, const struct json *credential)
{
    const char *prefix = json_get_text(credential, "prefix");

    if (text_equal(prefix, "s3"))
        return "s3://";
    if (!prefix || !storage_is_remote(prefix))
        return NULL;
    return arena_strdup(arena, storage_canonical(arena, prefix));
}

/* The keys that a grant has for the longest prefix that covers this one. */
static const struct json *keys_for(struct arena *arena, const struct json *grant, const char *prefix)
{
    const struct json *credentials = json_get(grant, "storage-credentials");
    const struct json *best = json_get(grant, "config");
    size_t best_size = 0;

    for (size_t i = 0; i < json_length(credentials); i++) {
        const char *other = prefix_of(arena, json_at(credentials, i));

        if (other && strlen(other) > best_size && text_starts_with(prefix, other)) {
            best = json_get(json_at(credentials, i), "config");
            best_size = strlen(other);
        }
    }
    /* Keys that came for all files may be renewed for the table's prefix alone. */
    if (!has_keys(best) && !*prefix && json_length(credentials) == 1)
        best = json_get(json_at(credentials, 0), "config");
    return best;
}

static enum status renew_keys(void *context, struct arena *arena, struct cancel *cancel,
                              struct aws_keys *keys, struct error *err)
{
    const struct s3_scope *scope = context;
    struct json *properties = json_new_object(arena);
    const struct json *grant = NULL;
    struct aws_options options;
    bool anonymous;

    TRY_IN(scope->access->renew(scope->access->renew_context, arena, cancel, &grant, err),
           "cannot renew the table's credentials");
    override_properties(properties, keys_for(arena, grant, scope->prefix));
    TRY(s3_identity_read(arena, properties, &options, &anonymous, err));
    *keys = options.keys;
    if (!keys->id)
        return error_set(err, STATUS_UNAVAILABLE, "the catalog no longer gives credentials for the table");
    return STATUS_OK;
}

static void free_source(void *source)
{
    aws_source_free(source);
}

static bool names_identity(const struct json *changes)
{
    for (struct json_member member = {0}; json_next(changes, &member);) {
        bool is_about_identity =
            strstr(member.key, "role") || strstr(member.key, "profile") || strstr(member.key, "anonymous");

        if (is_s3_property(member.key) && is_about_identity)
            return true;
    }
    return has_keys(changes);
}

/* A scope that changes no identity shares its parent's source, and so the keys that it has found. */
static enum status add_scope(struct s3_access *access, const struct s3_scope *parent, const char *prefix,
                             const struct json *changes, struct error *err)
{
    struct s3_scope *scope = &access->scopes[access->scope_count++];
    struct s3_client *client = &scope->client;
    struct aws_options options;
    bool anonymous;

    *scope = (struct s3_scope){access, prefix, .properties = json_new_object(&access->arena)};
    override_properties(scope->properties, parent ? parent->properties : NULL);
    override_properties(scope->properties, changes);
    TRY(s3_settings_read(&access->arena, scope->properties, client, err));
    TRY(s3_identity_read(&access->arena, scope->properties, &options, &anonymous, err));
    if (parent && !names_identity(changes)) {
        client->source = parent->client.source;
    } else if (!anonymous) {
        options.region = options.region ? options.region : client->region;
        options.ca_file = client->ca_file;
        options.renew = access->renew && has_keys(changes) ? renew_keys : NULL;
        options.renew_context = scope;
        client->source = aws_source_new(&options);
        arena_defer(&access->arena, free_source, client->source);
    }
    return STATUS_OK;
}

static void release(void *object)
{
    struct s3_access *access = object;

    if (--access->users > 0)
        return;
    arena_release(&access->arena);
    free(access);
}

const struct storage *storage_retain(const struct storage *storage, struct arena *arena)
{
    if (storage->s3) {
        storage->s3->users++;
        arena_defer(arena, release, storage->s3);
    }
    return storage;
}

static struct s3_access *access_new(struct arena *arena, size_t max_scopes)
{
    static const struct storage_backend *const backends[] = {&local_backend, &s3_backend, NULL};
    struct s3_access *access = memory_zeroed(sizeof *access);

    access->storage = (struct storage){.backends = backends, .s3 = access};
    access->scopes = ARENA_ARRAY(&access->arena, struct s3_scope, max_scopes);
    storage_retain(&access->storage, arena);
    return access;
}

enum status storage_open(struct arena *arena, const struct json *properties, const struct storage **out,
                         struct error *err)
{
    static _Atomic uint64_t last_catalog_id;
    struct s3_access *access = access_new(arena, 1);

    access->catalog_id = ++last_catalog_id;
    *out = &access->storage;
    return add_scope(access, NULL, "", properties, err);
}

static bool concerns_s3(const struct json *grant)
{
    for (struct json_member member = {0}; json_next(json_get(grant, "config"), &member);) {
        if (is_s3_property(member.key))
            return true;
    }
    return json_length(json_get(grant, "storage-credentials")) > 0;
}

enum status storage_for_table(struct arena *arena, const struct storage *base, const struct vended *vended,
                              const struct storage **out, struct error *err)
{
    const struct json *credentials = json_get(vended->grant, "storage-credentials");

    if (!concerns_s3(vended->grant)) {
        if (vended->release)
            vended->release(vended->context);
        *out = storage_retain(base, arena);
        return STATUS_OK;
    }
    struct s3_access *access = access_new(arena, 1 + json_length(credentials));

    storage_retain(base, &access->arena);
    if (vended->release)
        arena_defer(&access->arena, vended->release, vended->context);
    access->catalog_id = base->s3->catalog_id;
    access->renew = vended->renew;
    access->renew_context = vended->context;
    *out = &access->storage;
    TRY_IN(add_scope(access, base->s3->scopes, "", json_get(vended->grant, "config"), err),
           "the catalog's settings for the table");
    for (size_t i = 0; i < json_length(credentials); i++) {
        const char *prefix = prefix_of(&access->arena, json_at(credentials, i));

        if (prefix)
            TRY_IN(
                add_scope(access, access->scopes, prefix, json_get(json_at(credentials, i), "config"), err),
                "the catalog's credentials for %s", prefix);
    }
    return STATUS_OK;
}
