/* Removing objects. As in Java's S3FileIO, an object first gets the tags `s3.delete.tags.*`, and is then
 * deleted unless `s3.delete-enabled` is false. */
#include "storage/s3/client.h"

#include "base/digest.h"
#include "base/log.h"
#include "base/parallel.h"
#include "base/text.h"

#define S3_XMLNS " xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\""

enum {
    MAX_BATCH_KEYS = 1000
};

bool s3_deletes(const struct storage *storage, const char *uri)
{
    return s3_client_for(storage, uri)->delete_enabled && !s3_is_in_table_bucket(uri);
}

static void set_xml_body(struct arena *arena, struct s3_request *request, const struct buffer *body)
{
    request->body = buffer_bytes(body);
    s3_add_header(arena, request, "Content-MD5", digest_base64(arena, digest_md5(arena, request->body)));
    s3_add_header(arena, request, "Content-Type", "application/xml");
}

static void add_tag(struct buffer *body, const char *key, const char *value)
{
    buffer_add_text(body, "<Tag>");
    xml_add_element(body, "Key", key);
    xml_add_element(body, "Value", value ? value : "");
    buffer_add_text(body, "</Tag>");
}

static bool has_key(const struct strings *tags, const char *key)
{
    for (size_t i = 0; i < tags->count; i += 2) {
        if (text_equal(tags->items[i], key))
            return true;
    }
    return false;
}

/* S3 only replaces an object's tags as a whole, so those that it has are read first. */
static enum status put_tags(const struct storage *storage, struct arena *arena, const char *uri,
                            const struct strings *tags, struct error *err)
{
    struct s3_request get = {
        .verb = "tag", .method = "GET", .uri = uri, .query = "tagging=", .document = "Tagging"};
    struct s3_request put = {.verb = "tag", .method = "PUT", .uri = uri, .query = "tagging="};
    struct buffer *body = buffer_in(arena);
    struct s3_reply reply;

    TRY(s3_send(storage, arena, &get, &reply, err));
    buffer_add_text(body, "<Tagging" S3_XMLNS "><TagSet>");
    for (const struct xml *tag = xml_child(xml_child(reply.document, "TagSet"), "Tag"); tag;
         tag = xml_next(tag)) {
        const char *key = xml_child_text(tag, "Key");

        if (key && !has_key(tags, key))
            add_tag(body, key, xml_child_text(tag, "Value"));
    }
    for (size_t i = 0; i < tags->count; i += 2)
        add_tag(body, tags->items[i], tags->items[i + 1]);
    buffer_add_text(body, "</TagSet></Tagging>");
    set_xml_body(arena, &put, body);
    return s3_send(storage, arena, &put, &reply, err);
}

/* A failure counts only where the tags are all that happens. Otherwise the object is deleted without them. */
static enum status tag_object(const struct storage *storage, const char *uri, struct error *err)
{
    const struct s3_client *client = s3_client_for(storage, uri);
    struct arena arena = {0};

    if (client->delete_tags.count == 0 || s3_is_in_table_bucket(uri))
        return STATUS_OK;
    enum status status = put_tags(storage, &arena, uri, &client->delete_tags, err);

    arena_release(&arena);
    if (status == STATUS_OK || status == STATUS_NOT_FOUND)
        return STATUS_OK;
    if (!client->delete_enabled || status == STATUS_CANCELLED)
        return status;
    log_warning("%s", err->message);
    return STATUS_OK;
}

static enum status delete_object(const struct storage *storage, const char *uri, struct error *err)
{
    struct s3_request request = {.verb = "remove", .method = "DELETE", .uri = uri};
    struct arena arena = {0};
    struct s3_reply reply;
    enum status status = s3_send(storage, &arena, &request, &reply, err);

    arena_release(&arena);
    return status == STATUS_NOT_FOUND ? STATUS_OK : status;
}

enum status s3_remove(const struct storage *storage, const char *uri, struct error *err)
{
    TRY(tag_object(storage, uri, err));
    return s3_deletes(storage, uri) ? delete_object(storage, uri, err) : STATUS_OK;
}

/* Keys of one bucket, under one client. */
struct batch {
    const struct storage *storage;
    struct arena *arena; /* for the problems */
    const char *const *uris;
    size_t count;
    const char **problems;
};

static void remove_alone(const struct batch *batch, size_t index)
{
    struct error err;

    if (delete_object(batch->storage, batch->uris[index], &err) != STATUS_OK)
        batch->problems[index] = arena_strdup(batch->arena, err.message);
}

static enum status take_key_error(const struct batch *batch, const struct xml *error, struct error *err)
{
    const char *key = xml_child_text(error, "Key"), *code = xml_child_text(error, "Code");
    bool known = false;

    for (size_t i = 0; i < batch->count; i++) {
        if (!text_equal(key, s3_key(batch->uris[i])))
            continue;
        known = true;
        if (s3_is_transient(code))
            remove_alone(batch, i);
        else if (!text_equal(code, "NoSuchKey"))
            batch->problems[i] = arena_printf(batch->arena, "cannot remove %s: S3 answered %.64s",
                                              batch->uris[i], code ? code : "");
    }
    if (!known)
        return error_set(err, STATUS_UNAVAILABLE, "S3 refused to remove a key that it did not name");
    return STATUS_OK;
}

static enum status remove_batch(const struct batch *batch, struct arena *scratch, struct error *err)
{
    struct s3_request request = {.verb = "remove a batch of files from",
                                 .method = "POST",
                                 .uri = batch->uris[0],
                                 .of_bucket = true,
                                 .query = "delete=",
                                 .document = "DeleteResult"};
    struct buffer *body = buffer_in(scratch);
    struct s3_reply reply;

    buffer_add_text(body, "<Delete" S3_XMLNS "><Quiet>true</Quiet>");
    for (size_t i = 0; i < batch->count; i++) {
        buffer_add_text(body, "<Object>");
        xml_add_element(body, "Key", s3_key(batch->uris[i]));
        buffer_add_text(body, "</Object>");
    }
    buffer_add_text(body, "</Delete>");
    set_xml_body(scratch, &request, body);

    enum status status = s3_send(batch->storage, scratch, &request, &reply, err);
    if (text_equal(reply.error_code, "NotImplemented")) {
        for (size_t i = 0; i < batch->count; i++)
            remove_alone(batch, i);
        return STATUS_OK;
    }
    TRY(status);
    for (const struct xml *error = xml_child(reply.document, "Error"); error; error = xml_next(error))
        TRY(take_key_error(batch, error, err));
    return STATUS_OK;
}

/* A server may trim the space around a key in XML, and would then remove another object. */
static bool fits_xml(const char *key)
{
    for (const char *at = key; *at; at++) {
        if ((unsigned char)*at < ' ')
            return false;
    }
    return *key && *key != ' ' && !text_ends_with(key, " ") && utf8_is_valid(bytes_of_text(key));
}

static bool can_share_batch(const struct storage *storage, const char *first, const char *uri)
{
    bool same_bucket = strncmp(first, uri, (size_t)(s3_key(first) - first)) == 0;
    bool same_client = s3_client_for(storage, first) == s3_client_for(storage, uri);

    return same_bucket && same_client && fits_xml(s3_key(first)) && fits_xml(s3_key(uri));
}

static void delete_batch(const struct batch *batch)
{
    struct arena scratch = {0};
    struct error err;

    if (batch->count == 1) {
        remove_alone(batch, 0);
    } else if (remove_batch(batch, &scratch, &err) != STATUS_OK) {
        const char *problem = arena_strdup(batch->arena, err.message);

        for (size_t i = 0; i < batch->count; i++)
            batch->problems[i] = problem;
    }
    arena_release(&scratch);
}

struct tagging {
    const struct batch *batch;
    pthread_mutex_t mutex; /* for the batch's arena */
};

static enum status tag_one(void *context, size_t index, struct error *err)
{
    struct tagging *tagging = context;
    const struct batch *batch = tagging->batch;

    if (tag_object(batch->storage, batch->uris[index], err) != STATUS_OK) {
        pthread_mutex_lock(&tagging->mutex);
        batch->problems[index] = arena_strdup(batch->arena, err->message);
        pthread_mutex_unlock(&tagging->mutex);
    }
    return STATUS_OK;
}

/* S3 has no request that tags several objects. */
static enum status tag_batch(const struct batch *batch, struct error *err)
{
    struct tagging tagging = {batch, PTHREAD_MUTEX_INITIALIZER};

    if (s3_client_for(batch->storage, batch->uris[0])->delete_tags.count == 0)
        return STATUS_OK;
    return parallel_run(batch->count, MAX_PARALLEL_REQUESTS, tag_one, &tagging, NULL, err);
}

void s3_remove_many(const struct storage *storage, struct arena *arena, const char *const *uris, size_t count,
                    const char **problems)
{
    for (size_t first = 0; first < count;) {
        struct batch batch = {storage, arena, uris + first, 1, problems + first};
        struct error err;

        while (batch.count < MIN(count - first, MAX_BATCH_KEYS) &&
               can_share_batch(storage, batch.uris[0], batch.uris[batch.count]))
            batch.count++;
        if (tag_batch(&batch, &err) == STATUS_OK && s3_deletes(storage, batch.uris[0]))
            delete_batch(&batch);
        first += batch.count;
    }
}
