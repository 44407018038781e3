#include "jobs/housekeeping/housekeeping_request.h"

#include "base/json_fields.h"
#include "base/units.h"

static const char *text_of(const struct json *value)
{
    return json_scalar_text(value) ? json_scalar_text(value) : json_print(value);
}

enum status housekeeping_request_parse(const struct json *body, struct housekeeping_request *request,
                                       struct error *err)
{
    static const char *const fields[HOUSEKEEPING_TYPE_COUNT][6] = {
        [HOUSEKEEPING_MANIFESTS] = {"type", "dry-run", NULL},
        [HOUSEKEEPING_EXPIRY] = {"type", "dry-run", "older-than", "retain-last", "force", NULL},
        [HOUSEKEEPING_ORPHANS] = {"type", "dry-run", "older-than", "force", NULL},
    };
    const struct json *age = json_get(body, "older-than"), *count = json_get(body, "retain-last");

    *request = (struct housekeeping_request){.type = housekeeping_type_of(json_get_text(body, "type")),
                                             .has_age = age};
    if (request->type == HOUSEKEEPING_TYPE_COUNT)
        return error_set(err, STATUS_INVALID, "type is not that of a housekeeping job");
    TRY(json_check_fields(body, fields[request->type], err));
    TRY(json_read_bool(body, "dry-run", &request->dry_run, err));
    TRY(json_read_bool(body, "force", &request->force, err));
    if (age)
        TRY_IN(units_parse_duration(text_of(age), 0, &request->age_ms, err), "older-than");
    if (count)
        TRY_IN(units_parse_count(text_of(count), 1, INT32_MAX, &request->retain_last, err), "retain-last");
    if (request->type == HOUSEKEEPING_ORPHANS && age && request->age_ms < MIN_ORPHAN_AGE_MS)
        return error_set(err, STATUS_INVALID,
                         "older-than must be 24h at least, even with force: a younger file may belong to a "
                         "write that has not committed yet");
    return STATUS_OK;
}

const char *housekeeping_request_text(struct arena *arena, const struct housekeeping_request *request)
{
    struct json *body = json_new_object(arena);

    json_put_text(body, "type", housekeeping_type_names[request->type]);
    json_put_bool(body, "dry-run", request->dry_run);
    if (request->type != HOUSEKEEPING_MANIFESTS)
        json_put_bool(body, "force", request->force);
    if (request->has_age)
        json_put_text(body, "older-than", arena_printf(arena, "%lldms", (long long)request->age_ms));
    if (request->retain_last)
        json_put_int64(body, "retain-last", request->retain_last);
    return json_print(body);
}

struct retention_policy housekeeping_request_retention(const struct housekeeping_request *request,
                                                       const struct settings *settings)
{
    struct retention_policy policy = housekeeping_retention(settings);

    if (request->has_age)
        policy.age_ms = request->age_ms;
    if (request->retain_last)
        policy.min_count = request->retain_last;
    if (request->force)
        policy.min_age_ms = 0;
    return policy;
}

enum status housekeeping_request_check(const struct housekeeping_request *request,
                                       const struct settings *settings, struct error *err)
{
    struct retention_policy policy = housekeeping_request_retention(request, settings);
    bool is_expiry = request->type == HOUSEKEEPING_EXPIRY;
    int64_t own_ms = is_expiry ? settings->keep_ms : housekeeping_orphan_age_ms(settings);

    if (request->force || request->type == HOUSEKEEPING_MANIFESTS)
        return STATUS_OK;
    if (is_expiry && policy.age_ms < policy.min_age_ms)
        return error_set(err, STATUS_INVALID,
                         "an age of %s is under %s, and may break reads and writes that are running; that "
                         "needs force",
                         units_duration(policy.age_ms).text, units_duration(policy.min_age_ms).text);
    if (request->has_age && request->age_ms < own_ms)
        return error_set(err, STATUS_INVALID, "older-than is below the table's own %s; that needs force",
                         units_duration(own_ms).text);
    if (policy.min_count < settings->keep_count)
        return error_set(err, STATUS_INVALID, "retain-last is below the table's own %lld; that needs force",
                         (long long)settings->keep_count);
    return STATUS_OK;
}
