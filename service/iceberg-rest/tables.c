/* The tables of an SQL catalog. */
#include "service/iceberg-rest/call.h"

#include "base/arena_meter.h"
#include "base/json_fields.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>

static const char *etag_of(struct call *call, uint64_t version, bool only_refs)
{
    return arena_printf(call->arena, "\"%016" PRIx64 "%s\"", version, only_refs ? "-refs" : "");
}

/* This must not fail, since the table may already have been changed. So the reply's memory is charged to the
 * budget whether or not there is room. */
static enum status reply_table(struct call *call, const char *location, const struct json *metadata)
{
    struct buffer *start = buffer_in(call->arena);
    size_t size = json_printed_size(metadata);

    buffer_add_byte(start, '{');
    if (location) {
        buffer_add_text(start, "\"metadata-location\":");
        text_add_json(start, bytes_of_text(location));
        buffer_add_byte(start, ',');
    }
    buffer_add_text(start, "\"metadata\":");
    arena_meter(call->arena);
    char *text = arena_alloc(call->arena, start->size + size + sizeof "}");

    json_print_to(metadata, stpcpy(text, buffer_text(start)));
    text[start->size + size] = '}';
    return reply_text(call->request, 200, "application/json", text);
}

/* Only the reply's text is kept for the client, and not the tables that it is made from. */
static struct hosting *hosting_in_scratch(struct call *call)
{
    call->hosting.arena = request_scratch(call->request);
    return &call->hosting;
}

static enum status reply_changed(struct call *call, const struct table *table)
{
    if (table->metadata_location)
        call_set_etag(call, etag_of(call, catalog_version_of(table->metadata_location), false));
    return reply_table(call, table->metadata_location, table->json);
}

enum status tables_list(struct call *call, struct error *err)
{
    struct json *body = json_new_object(call->arena), *list = json_put_array(body, "identifiers");
    struct table_name after = {call->name.namespace, NULL};
    struct catalog_page page;
    size_t size;

    TRY(call_read_page(call, &after.table, &size, err));
    TRY(hosting_find_namespace(&call->hosting, call->name.namespace, err));
    /* One more than a page is fetched, to tell whether another page follows. */
    TRY(catalog_list_tables(call->catalog->client, call->arena, call->name.namespace,
                            after.table ? &after : NULL, MIN(size, INT32_MAX - 1) + 1, &page, err));
    for (size_t i = 0; i < MIN(page.count, size); i++) {
        TRY(reservation_check(err));
        struct json *identifier = json_put_object(list, NULL);

        call_put_namespace(call, identifier, "namespace", call->name.namespace);
        json_put_text(identifier, "name", page.entries[i].name.table);
    }
    call_put_next_page(call, body, page.count > size ? page.entries[size - 1].name.table : NULL);
    return reply_json(call->request, 200, body);
}

static bool is_unreferenced(const struct json *snapshot, const void *context)
{
    const struct table *table = context;
    int64_t id = json_get_int64(snapshot, "snapshot-id", NO_SNAPSHOT);

    for (struct json_member ref = {0}; json_next(json_get(table->json, "refs"), &ref);) {
        if (json_get_int64(ref.value, "snapshot-id", NO_SNAPSHOT) == id)
            return false;
    }
    return id != table_current_id(table);
}

static bool wants_only_refs(struct call *call)
{
    return text_equal(request_query(call->request, "snapshots"), "refs");
}

enum status table_fetch(struct call *call, const char *etag, struct table **table, struct error *err)
{
    static const char *const modes[] = {"all", "refs", NULL};
    const char *mode = request_query(call->request, "snapshots");
    uint64_t known = etag && *etag ? strtoull(etag + 1, NULL, 16) : NO_VERSION;

    if (mode)
        TRY_IN(text_check_word("value", mode, modes, err), "snapshots");
    /* An ETag counts only if Sinter would have made it for the same choice of snapshots. */
    if (!text_equal(etag, etag_of(call, known, wants_only_refs(call))))
        known = NO_VERSION;
    return hosting_load(hosting_in_scratch(call), call->name, known, table, err);
}

const char *table_etag(struct call *call, const struct table *table)
{
    if (!table)
        return request_header(call->request, "If-None-Match");
    return etag_of(call, catalog_version_of(table->metadata_location), wants_only_refs(call));
}

/* Hadoop stores "file:/x/…" for the metadata of a table at "file:///x". ClickHouse finds that file only if
 * its location begins with the table's, letter for letter. */
static const char *shown_metadata_location(struct arena *arena, const struct table *table)
{
    if (!table->location || storage_is_remote(table->metadata_location))
        return table->metadata_location;
    const char *rest = path_within(storage_canonical(arena, table->location),
                                   storage_canonical(arena, table->metadata_location));

    return rest ? arena_printf(arena, "%s/%s", table->location, rest) : table->metadata_location;
}

enum status table_reply(struct call *call, const struct table *table, struct error *err)
{
    if (call_set_etag(call, table_etag(call, table)) || !table)
        return STATUS_OK;
    const char *location = shown_metadata_location(call->arena, table);

    if (!wants_only_refs(call))
        return reply_table(call, location, table->json);
    struct json *metadata;

    TRY(json_copy_large(request_scratch(call->request), table->json, &metadata, err));
    json_remove_if(json_get(metadata, "snapshots"), is_unreferenced, table);
    return reply_table(call, location, metadata);
}

enum status table_load(struct call *call, struct error *err)
{
    struct table *table;

    TRY(table_fetch(call, request_header(call->request, "If-None-Match"), &table, err));
    return table_reply(call, table, err);
}

enum status table_check(struct call *call, struct error *err)
{
    TRY(catalog_check(call->catalog->client, call->name, err));
    return call_reply_empty(call);
}

/* A body that names a new table of the path's namespace. */
static enum status read_naming_body(struct call *call, struct json **body, struct error *err)
{
    TRY(call_body(call, body, err));
    call->name.table = json_get_text(*body, "name");
    return call->name.table ? STATUS_OK : error_set(err, STATUS_INVALID, "the body needs the table's name");
}

static enum status read_optional_bool(const struct json *body, const char *key, bool *value,
                                      struct error *err)
{
    *value = false;
    return json_get(body, key) ? json_read_bool(body, key, value, err) : STATUS_OK;
}

enum status table_create(struct call *call, struct error *err)
{
    const char *location;
    struct table *table;
    struct json *body;
    bool staged;

    TRY(read_naming_body(call, &body, err));
    TRY(read_optional_bool(body, "stage-create", &staged, err));
    TRY(json_read_text(body, "location", &location, err));
    TRY(hosting_create(&call->hosting, call->name, body, staged, &table, err));
    return reply_changed(call, table);
}

enum status table_register(struct call *call, struct error *err)
{
    struct table *table;
    struct json *body;
    bool overwrite;

    TRY(read_naming_body(call, &body, err));
    TRY(read_optional_bool(body, "overwrite", &overwrite, err));
    const char *location = json_get_text(body, "metadata-location");

    if (!location)
        return error_set(err, STATUS_INVALID, "the body needs a metadata-location");
    TRY(hosting_register(hosting_in_scratch(call), call->name, location, overwrite, &table, err));
    return reply_changed(call, table);
}

enum status table_commit(struct call *call, struct error *err)
{
    struct table *table;
    struct json *body;

    TRY(call_body(call, &body, err));
    TRY(hosting_commit(hosting_in_scratch(call), call->name, body, &table, err));
    return reply_changed(call, table);
}

enum status table_rename(struct call *call, struct error *err)
{
    struct table_name from, to;
    struct json *body;

    TRY(call_body(call, &body, err));
    TRY_IN(call_read_identifier(call, json_get(body, "source"), &from, err), "source");
    TRY_IN(call_read_identifier(call, json_get(body, "destination"), &to, err), "destination");
    TRY(hosting_rename(&call->hosting, from, to, err));
    return call_reply_empty(call);
}

/* A commit's report tells nothing that the commit itself has not. */
enum status table_take_metrics(struct call *call, struct error *err)
{
    struct json *body;

    TRY(call_body(call, &body, err));
    if (!json_get_text(body, "report-type"))
        return error_set(err, STATUS_INVALID, "a report needs a report-type");
    return call_reply_empty(call);
}
