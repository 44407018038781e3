/* Uploading a file: in one PUT up to the size of one and a half parts, and otherwise in parts, eight at a
 * time. Each body's SHA-256 is signed, so S3 refuses one that is damaged on the way. */
#include "storage/s3/client.h"

#include "base/files.h"
#include "base/log.h"
#include "base/parallel.h"
#include "base/text.h"
#include "base/url.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    MAX_PARTS = 10000,
    MAX_PARALLEL_PARTS = 8,
};

struct upload {
    const struct storage *storage;
    struct arena arena;
    const char *uri;
    struct file_part whole;
    int64_t part_bytes;
    size_t part_count;
    const char *query; /* that names the upload */
    char **etags;
};

static enum status begin_upload(struct upload *upload, struct error *err)
{
    struct s3_request request = {.verb = "write",
                                 .method = "POST",
                                 .uri = upload->uri,
                                 .query = "uploads=",
                                 .begins_object = true,
                                 .document = "InitiateMultipartUploadResult"};
    struct s3_reply reply;

    TRY(s3_send(upload->storage, &upload->arena, &request, &reply, err));

    const char *id = xml_child_text(reply.document, "UploadId");
    if (!id || !*id)
        return error_set_cause(err, STATUS_UNAVAILABLE, CAUSE_OBJECT_STORE,
                               "S3 gave no id for the upload of %s", upload->uri);
    upload->query = arena_printf(&upload->arena, "uploadId=%s", url_encode(&upload->arena, id, ""));
    return STATUS_OK;
}

static enum status send_part(void *context, size_t index, struct error *err)
{
    const struct upload *upload = context;
    int64_t offset = (int64_t)index * upload->part_bytes;
    struct file_part part = {upload->whole.file, offset,
                             MIN(upload->part_bytes, upload->whole.size - offset)};
    struct arena arena = {0};
    struct s3_request request = {.verb = "write",
                                 .method = "PUT",
                                 .uri = upload->uri,
                                 .query = arena_printf(&arena, "partNumber=%zu&%s", index + 1, upload->query),
                                 .body_file = &part,
                                 .touches_content = true};
    struct s3_reply reply;
    enum status status = s3_send(upload->storage, &arena, &request, &reply, err);

    memory_replace_text(&upload->etags[index], http_header(&reply.http.headers, "ETag"));
    if (status == STATUS_OK && !upload->etags[index])
        status = error_set_cause(err, STATUS_UNAVAILABLE, CAUSE_OBJECT_STORE,
                                 "S3 gave no ETag for a part of %s", upload->uri);
    arena_release(&arena);
    return status;
}

static enum status complete(struct upload *upload, struct error *err)
{
    struct buffer *body = buffer_in(&upload->arena);
    struct file_stamp stamp;
    struct s3_reply reply;
    struct error ignored;

    buffer_add_text(body, "<CompleteMultipartUpload xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\">");
    for (size_t i = 0; i < upload->part_count; i++) {
        buffer_printf(body, "<Part><PartNumber>%zu</PartNumber>", i + 1);
        xml_add_element(body, "ETag", upload->etags[i]);
        buffer_add_text(body, "</Part>");
    }
    buffer_add_text(body, "</CompleteMultipartUpload>");

    struct s3_request request = {.verb = "write",
                                 .method = "POST",
                                 .uri = upload->uri,
                                 .query = upload->query,
                                 .body = buffer_bytes(body),
                                 .touches_content = true,
                                 .document = "CompleteMultipartUploadResult"};
    s3_add_header(&upload->arena, &request, "Content-Type", "application/xml");
    enum status status = s3_send(upload->storage, &upload->arena, &request, &reply, err);

    if (status == STATUS_OK || !text_equal(reply.error_code, "NoSuchUpload"))
        return status;
    /* An earlier try may have completed the upload and lost its reply. Nobody else uses this name, so an
     * object of the right size is this one. */
    bool exists = s3_stat(upload->storage, upload->uri, &stamp, &ignored) == STATUS_OK;

    return exists && stamp.size == upload->whole.size ? STATUS_OK : status;
}

/* Parts cost money until this is done, so even a cancelled upload does it; but it tries only once. */
static void abort_upload(struct upload *upload)
{
    struct storage storage = storage_with_cancel(upload->storage, NULL);
    struct s3_request request = {.verb = "abort the upload of",
                                 .method = "DELETE",
                                 .uri = upload->uri,
                                 .query = upload->query,
                                 .only_once = true};
    struct s3_reply reply;
    struct error err;

    if (s3_send(&storage, &upload->arena, &request, &reply, &err) != STATUS_OK &&
        !text_equal(reply.error_code, "NoSuchUpload"))
        log_warning("%s; a lifecycle rule for incomplete uploads will remove its parts", err.message);
}

static enum status send_in_parts(struct upload *upload, struct error *err)
{
    upload->part_count = (size_t)((upload->whole.size - 1) / upload->part_bytes + 1);
    upload->etags = ARENA_ARRAY(&upload->arena, char *, upload->part_count);
    TRY(begin_upload(upload, err));

    enum status status = parallel_run(upload->part_count, MAX_PARALLEL_PARTS, send_part, upload, NULL, err);
    if (status == STATUS_OK)
        status = complete(upload, err);
    if (status != STATUS_OK)
        abort_upload(upload);
    for (size_t i = 0; i < upload->part_count; i++)
        free(upload->etags[i]);
    return status;
}

static enum status send_whole(struct upload *upload, struct error *err)
{
    struct s3_request request = {.verb = "write",
                                 .method = "PUT",
                                 .uri = upload->uri,
                                 .body_file = &upload->whole,
                                 .begins_object = true};
    struct s3_reply reply;

    return s3_send(upload->storage, &upload->arena, &request, &reply, err);
}

enum status s3_publish(const struct storage *storage, const struct transfer *file, struct error *err)
{
    struct upload upload = {.storage = storage, .uri = file->uri};
    enum status status = files_open(file->path, &upload.whole.file, &upload.whole.size, err);

    if (status != STATUS_OK)
        return err->status = STATUS_UNAVAILABLE;
    upload.part_bytes = MAX(s3_client_for(storage, file->uri)->part_bytes, upload.whole.size / MAX_PARTS + 1);
    if (upload.whole.size > upload.part_bytes * 3 / 2)
        status = send_in_parts(&upload, err);
    else
        status = send_whole(&upload, err);
    close(upload.whole.file);
    arena_release(&upload.arena);
    if (status == STATUS_OK)
        unlink(file->path);
    return status;
}
