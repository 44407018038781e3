#include "formats/iceberg/creation.h"

#include "formats/iceberg/schema_copy.h"
#include "formats/iceberg/table.h"

/* Engines show these as properties, and no table stores them. */
static const char *const reserved_properties[] = {"format-version",           "uuid",
                                                  "snapshot-count",           "current-snapshot-id",
                                                  "current-snapshot-summary", "current-snapshot-timestamp-ms",
                                                  "current-schema",           "default-partition-spec",
                                                  "default-sort-order"};

struct creation {
    struct json *updates;
    struct schema given;
    struct schema renumbered; /* its fields are in the same order */
};

static struct json *add_update(struct creation *creation, const char *action)
{
    struct json *update = json_put_object(creation->updates, NULL);

    json_put_text(update, "action", action);
    return update;
}

/* Gives `to` the fields of a spec or an order, which may be NULL, with their sources' new ids. */
static enum status put_fields(const struct creation *creation, struct json *to, const struct json *given,
                              struct error *err)
{
    const struct json *fields = json_get(given, "fields");
    struct json *copies = json_put_array(to, "fields");

    if (given && json_kind(fields) != JSON_ARRAY)
        return error_set(err, STATUS_INVALID, "it needs a list of fields");
    for (size_t i = 0; i < json_length(fields); i++) {
        int64_t id = json_get_int64(json_at(fields, i), "source-id", -1);
        size_t at = 0;

        while (at < creation->given.all_count && creation->given.all[at]->id != id)
            at++;
        if (id < 0 || at == creation->given.all_count)
            return error_set(err, STATUS_INVALID, "the source-id of its field %zu names no column", i + 1);
        json_put_copy(copies, NULL, json_at(fields, i));
        json_put_int64(json_at(copies, i), "source-id", creation->renumbered.all[at]->id);
        json_remove(json_at(copies, i), "field-id");
    }
    return STATUS_OK;
}

static void put_properties(struct creation *creation, const struct json *given)
{
    struct json *properties = json_put_object(add_update(creation, "set-properties"), "updates");

    /* Writers take gzip for a table that names no codec, so Java gives every new one this. */
    json_put_text(properties, "write.parquet.compression-codec", "zstd");
    for (struct json_member member = {0}; json_next(given, &member);)
        json_put_copy(properties, member.key, member.value);
    for (size_t i = 0; i < COUNT_OF(reserved_properties); i++)
        json_remove(properties, reserved_properties[i]);
}

enum status creation_commit(struct arena *arena, const struct json *request, const char *location,
                            struct json **commit, struct error *err)
{
    const struct json *properties = json_get(request, "properties");
    int64_t version = DEFAULT_FORMAT_VERSION;
    struct creation creation;

    if (properties && json_kind(properties) != JSON_OBJECT)
        return error_set(err, STATUS_INVALID, "properties must be an object");
    TRY(table_property_count(&(struct table){.properties = properties}, "format-version", 1,
                             NEWEST_PARSED_VERSION, &version, err));
    TRY(schema_accept(arena, json_get(request, "schema"), version, &creation.given, err));
    TRY(schema_parse(arena, schema_copy_renumbered(arena, creation.given.json), &creation.renumbered, err));

    *commit = json_new_object(arena);
    json_put_text(json_put_object(json_put_array(*commit, "requirements"), NULL), "type", "assert-create");
    creation.updates = json_put_array(*commit, "updates");
    json_put_int64(add_update(&creation, "upgrade-format-version"), "format-version", version);
    json_put_text(add_update(&creation, "set-location"), "location", location);
    json_put_copy(add_update(&creation, "add-schema"), "schema", creation.renumbered.json);
    json_put_int64(add_update(&creation, "set-current-schema"), "schema-id", -1);
    TRY_IN(put_fields(&creation, json_put_object(add_update(&creation, "add-spec"), "spec"),
                      json_get(request, "partition-spec"), err),
           "partition-spec");
    json_put_int64(add_update(&creation, "set-default-spec"), "spec-id", -1);
    TRY_IN(put_fields(&creation, json_put_object(add_update(&creation, "add-sort-order"), "sort-order"),
                      json_get(request, "write-order"), err),
           "write-order");
    json_put_int64(add_update(&creation, "set-default-sort-order"), "sort-order-id", -1);
    put_properties(&creation, properties);
    return STATUS_OK;
}
