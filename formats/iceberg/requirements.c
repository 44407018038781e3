/* The REST protocol's TableRequirement. Clients match a failure's first words, which are those of Iceberg's
 * reference server. */
#include "formats/iceberg/edit.h"

#include "base/text.h"

#include <inttypes.h>
#include <strings.h>

#define FAILED "Requirement failed: "

static const struct counter {
    const char *type;
    const char *given; /* the requirement's member */
    const char *held;  /* the metadata's */
    const char *what;
} counters[] = {
    {"assert-last-assigned-field-id", "last-assigned-field-id", "last-column-id", "last assigned field id"},
    {"assert-current-schema-id", "current-schema-id", "current-schema-id", "current schema"},
    {"assert-last-assigned-partition-id", "last-assigned-partition-id", "last-partition-id",
     "last assigned partition id"},
    {"assert-default-spec-id", "default-spec-id", "default-spec-id", "default partition spec"},
    {"assert-default-sort-order-id", "default-sort-order-id", "default-sort-order-id", "default sort order"},
};

static enum status check_counter(const struct edit *edit, const struct counter *counter,
                                 const struct json *step, struct error *err)
{
    int64_t expected, found = json_get_int64(edit->metadata, counter->held, -1);

    if (!json_int64(json_get(step, counter->given), &expected))
        return error_set(err, STATUS_INVALID, "%s needs an integer in %s", counter->type, counter->given);
    if (expected != found)
        return error_set(err, STATUS_CONFLICT, FAILED "%s changed from %" PRId64 " to %" PRId64,
                         counter->what, expected, found);
    return STATUS_OK;
}

static enum status check_uuid(const struct table *base, const struct json *step, struct error *err)
{
    const char *uuid = json_get_text(step, "uuid");

    if (!uuid)
        return error_set(err, STATUS_INVALID, "assert-table-uuid has no uuid");
    if (!base->uuid || strcasecmp(uuid, base->uuid) != 0)
        return error_set(err, STATUS_CONFLICT,
                         FAILED "UUID does not match; the name now belongs to another table");
    return STATUS_OK;
}

static enum status check_ref(const struct table *base, const struct json *step, struct error *err)
{
    const char *ref = json_get_text(step, "ref");
    int64_t id = NO_SNAPSHOT;

    if (!ref)
        return error_set(err, STATUS_INVALID, "assert-ref-snapshot-id names no ref");
    if (json_get(step, "snapshot-id") && !json_int64(json_get(step, "snapshot-id"), &id))
        return error_set(err, STATUS_INVALID, "assert-ref-snapshot-id needs a long or null in snapshot-id");
    if (table_ref_id(base, ref) != id)
        return error_set(err, STATUS_CONFLICT, FAILED "another commit has moved %s", ref);
    return STATUS_OK;
}

static enum status check_location(const struct table *base, const struct json *step, struct error *err)
{
    if (!text_equal(json_get_text(step, "location"), base->metadata_location))
        return error_set(err, STATUS_CONFLICT, "another commit has changed the table");
    return STATUS_OK;
}

static enum status check(const struct edit *edit, const struct json *step, struct error *err)
{
    const char *type = json_get_text(step, "type");

    if (text_equal(type, "assert-create")) {
        if (edit->base)
            return error_set(err, STATUS_CONFLICT, FAILED "table already exists");
        return STATUS_OK;
    }
    if (!edit->base)
        return error_set(err, STATUS_INVALID, "assert-create goes with no other requirement");
    if (text_equal(type, "assert-table-uuid"))
        return check_uuid(edit->base, step, err);
    if (text_equal(type, "assert-ref-snapshot-id"))
        return check_ref(edit->base, step, err);
    if (text_equal(type, "sinter-assert-metadata-location") && !edit->from_client)
        return check_location(edit->base, step, err);
    for (size_t i = 0; i < COUNT_OF(counters); i++) {
        if (text_equal(type, counters[i].type))
            return check_counter(edit, &counters[i], step, err);
    }
    return error_set(err, STATUS_UNSUPPORTED, "the commit has a requirement of an unknown type, %s",
                     type ? type : "null");
}

enum status edit_check_requirements(struct edit *edit, const struct json *list, struct error *err)
{
    for (size_t i = 0; i < json_length(list); i++)
        TRY(check(edit, json_at(list, i), err));
    return STATUS_OK;
}
