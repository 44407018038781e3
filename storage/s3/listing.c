/* Listing objects. */
#include "storage/s3/client.h"

#include "base/calendar.h"
#include "base/text.h"
#include "base/url.h"

#include <stdlib.h>

struct listing {
    const struct storage *storage;
    const char *folder;
    file_visitor *visit;
    void *context;
    char *token; /* of the next page; NULL at the start and at the end */
};

static enum status visit_object(const struct listing *listing, struct arena *arena, const struct xml *object,
                                bool encoded, struct error *err)
{
    const char *key = xml_child_text(object, "Key"), *size = xml_child_text(object, "Size");
    const char *modified = xml_child_text(object, "LastModified"), *prefix = s3_key(listing->folder);
    struct listed_file file;
    int64_t micros = 0;

    if (key && encoded)
        key = text_percent_decode(arena, bytes_of_text(key), true);
    bool has_key = key && text_starts_with(key, prefix);
    bool has_size = size && text_to_int64(size, &file.size);
    bool has_time = modified && calendar_parse_timestamp(modified, &micros);

    if (!has_key || !has_size || !has_time)
        return error_set_cause(err, STATUS_UNAVAILABLE, CAUSE_OBJECT_STORE,
                               "the listing of %s has an entry that cannot be read", listing->folder);
    if (text_ends_with(key, "/"))
        return STATUS_OK;
    file.uri = arena_printf(arena, "%s%s", listing->folder, key + strlen(prefix));
    file.modified_ms = micros / 1000;
    return listing->visit(listing->context, &file, err);
}

static enum status list_page(struct listing *listing, struct arena *arena, struct error *err)
{
    struct s3_request request = {.verb = "list",
                                 .method = "GET",
                                 .uri = listing->folder,
                                 .of_bucket = true,
                                 .document = "ListBucketResult"};
    struct buffer *query = buffer_in(arena);
    struct s3_reply reply;

    if (listing->token)
        url_add_parameter(query, "continuation-token", listing->token);
    /* A key may have characters that XML cannot. */
    url_add_parameter(query, "encoding-type", "url");
    url_add_parameter(query, "list-type", "2");
    url_add_parameter(query, "prefix", s3_key(listing->folder));
    request.query = buffer_text(query);
    TRY(s3_send(listing->storage, arena, &request, &reply, err));

    bool encoded = text_equal(xml_child_text(reply.document, "EncodingType"), "url");
    bool last = text_equal(xml_child_text(reply.document, "IsTruncated"), "false");
    const char *token = xml_child_text(reply.document, "NextContinuationToken");
    bool has_new_token = token && *token && !text_equal(token, listing->token);

    if (!last && !has_new_token)
        return error_set_cause(err, STATUS_UNAVAILABLE, CAUSE_OBJECT_STORE,
                               "the listing of %s neither ends nor goes on", listing->folder);
    for (const struct xml *object = xml_child(reply.document, "Contents"); object; object = xml_next(object))
        TRY(visit_object(listing, arena, object, encoded, err));
    memory_replace_text(&listing->token, last ? NULL : token);
    return STATUS_OK;
}

enum status s3_list(const struct storage *storage, const char *folder, file_visitor *visit, void *context,
                    struct error *err)
{
    struct listing listing = {storage, folder, visit, context, NULL};
    enum status status;

    if (s3_is_in_table_bucket(folder))
        return error_set_cause(
            err, STATUS_UNSUPPORTED, CAUSE_OBJECT_STORE,
            "cannot list %s: S3 Tables allows no listing, and removes unreferenced files itself", folder);
    do {
        struct arena arena = {0};

        status = list_page(&listing, &arena, err);
        arena_release(&arena);
    } while (status == STATUS_OK && listing.token);
    free(listing.token);
    return status;
}
