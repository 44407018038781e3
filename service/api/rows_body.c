/* From a post's body to one batch for each of its tables. */
#include "service/api/posting.h"

#include "base/budget.h"
#include "base/codec.h"
#include "base/map.h"
#include "base/text.h"
#include "base/units.h"
#include "engine/admission.h"

#define SMALL_BATCH_BYTES (8 * MIB)
#define MAX_BATCH_BYTES (256 * MIB)

enum {
    MAX_TABLES = 1000,
    MAX_ROUTE_BYTES = 255,
};

/* A flush cannot split a batch, so each is kept small beside the flushes' share. */
static size_t max_batch_bytes(void)
{
    int64_t flushable = MAX(budget_share(BUDGET_FLUSHES) / 24, SMALL_BATCH_BYTES);

    return (size_t)MIN(MIN(budget_share(BUDGET_REQUESTS) / 3, flushable), MAX_BATCH_BYTES);
}

static enum status too_large(struct request *request, struct error *err)
{
    error_set(err, STATUS_INVALID, "the rows take more than %s of memory; send fewer at a time",
              units_size((int64_t)max_batch_bytes()).text);
    return request_refuse(request, 413, "PayloadTooLarge", err);
}

enum status posting_decompress(struct posting *posting, struct error *err)
{
    struct request *request = posting->request;
    const char *encoding = request_header(request, "Content-Encoding");
    struct buffer *plain = buffer_in(&request->arena);

    posting->body = buffer_bytes(&request->body);
    /* Under a small memory limit it could never be parsed, and would be told to retry for ever. */
    if (posting->body.size > max_batch_bytes())
        return too_large(request, err);
    if (!encoding || strcasecmp(encoding, "identity") == 0)
        return STATUS_OK;
    bool zstd = strcasecmp(encoding, "zstd") == 0;

    if (!zstd && strcasecmp(encoding, "gzip") != 0 && strcasecmp(encoding, "x-gzip") != 0) {
        error_set(err, STATUS_INVALID, "Content-Encoding %.40s is not supported; gzip and zstd are",
                  encoding);
        return request_refuse(request, 415, "UnsupportedMediaType", err);
    }
    enum status status =
        codec_decompress(zstd ? CODEC_ZSTD : CODEC_GZIP, posting->body, max_batch_bytes(), plain, err);

    posting->body = buffer_bytes(plain);
    if (status == STATUS_UNSUPPORTED)
        return too_large(request, err);
    return status == STATUS_OK ? status
                               : error_recast(err, STATUS_INVALID, "the body is not whole %s", encoding);
}

struct destination *posting_add_destination(struct posting *posting, struct table_name name)
{
    struct arena *arena = &posting->request->arena;

    /* A catalog may take several spellings for one table, and a table has one part in an append. */
    name = catalog_normalize(posting->catalog->client, arena, name);
    for (size_t i = 0; i < posting->count; i++) {
        struct table_name known = posting->destinations[i]->name;

        if (text_equal(known.table, name.table) && text_equal(known.namespace, name.namespace))
            return posting->destinations[i];
    }
    struct destination *destination = ARENA_NEW(arena, struct destination);

    destination->name = name;
    *ARENA_PUSH(arena, posting->destinations, posting->count) = destination;
    return destination;
}

/* A value cannot hold a dot, so it stays within the part of the name that the pattern gives it. */
static enum status learn_route(void *context, struct bytes route, struct batch_builder **builder,
                               struct error *err)
{
    struct posting *posting = context;
    struct arena *arena = &posting->request->arena;

    *builder = NULL;
    if (route.size == 0)
        return error_set(err, STATUS_INVALID, "the field %s, which chooses the table, has no value",
                         posting->route_field);
    if (map_get(posting->by_route, route))
        return STATUS_OK;
    bool plain = route.size <= MAX_ROUTE_BYTES && utf8_is_valid(route);

    for (size_t i = 0; i < route.size; i++)
        plain &= route.data[i] >= ' ' && route.data[i] != '.';
    if (!plain)
        return error_set(err, STATUS_INVALID,
                         "the field %s chooses the table, and must be up to %d bytes of UTF-8 with no dot "
                         "and no control character",
                         posting->route_field, MAX_ROUTE_BYTES);
    if (posting->count == MAX_TABLES)
        return error_set(err, STATUS_INVALID, "one request can have rows for at most %d tables", MAX_TABLES);
    route = arena_copy(arena, route);

    char *dotted = arena_printf(arena, "%s%s%s", posting->before, route.data, posting->after),
         *dot = strrchr(dotted, '.');
    *dot = '\0';
    map_put(
        arena, posting->by_route, route,
        posting_add_destination(
            posting, (struct table_name){text_replace(arena, dotted, '.', NAMESPACE_SEPARATOR), dot + 1}));
    return STATUS_OK;
}

static enum status choose_builder(void *context, struct bytes route, struct batch_builder **builder,
                                  struct error *err)
{
    const struct posting *posting = context;
    const struct destination *destination =
        posting->route_field ? map_get(posting->by_route, route) : posting->destinations[0];

    (void)err;
    *builder = destination->builder;
    return STATUS_OK;
}

static enum status read_rows(struct posting *posting, bool learning, struct error *err)
{
    struct rows_sink sink = {.route_field = posting->route_field,
                             .choose = learning ? learn_route : choose_builder,
                             .context = posting,
                             .total_bytes = &posting->built_bytes,
                             .max_bytes = max_batch_bytes(),
                             .empty_rows = posting->empty_rows,
                             .repeated_headers = posting->repeated_headers,
                             .skips_titles = posting->skips_titles,
                             .skipped = &posting->append.skipped,
                             .header_bytes = (size_t)posting->header_bytes};
    enum status status = rows_read(&posting->request->arena, posting->format, posting->body, &sink, err);

    return status == STATUS_OVERLOADED ? too_large(posting->request, err) : status;
}

enum status posting_learn_routes(struct posting *posting, struct error *err)
{
    return read_rows(posting, true, err);
}

static enum status admit(struct posting *posting, const struct destination *destination,
                         const struct wal_part *part, struct error *err)
{
    struct request *request = posting->request;
    enum status status = admission_check(&destination->metadata->configured, part, posting->built_bytes, err);

    if (status != STATUS_UNSUPPORTED && status != STATUS_OVERLOADED)
        return status;
    const char *name = table_name_text(&request->arena, destination->name);
    const char *cause = arena_strdup(&request->arena, err->message);

    if (status == STATUS_UNSUPPORTED) {
        error_set(err, STATUS_CONFLICT, "%s takes no rows: %s", name, cause);
        return request_refuse(request, 409, "TableBlocked", err);
    }
    error_set(err, STATUS_INVALID, "%s: %s; send fewer or smaller rows at a time, or raise memory-limit",
              name, cause);
    return request_refuse(request, 413, "PayloadTooLarge", err);
}

enum status posting_encode(struct posting *posting, struct error *err)
{
    struct arena *arena = &posting->request->arena;
    struct wal_part *parts = ARENA_ARRAY(arena, struct wal_part, posting->count);
    struct arena builders = {0};

    posting->built_bytes = posting->append.part_count = 0;
    for (size_t i = 0; i < posting->count; i++) {
        struct destination *destination = posting->destinations[i];

        destination->builder =
            builder_new(&builders, destination->metadata->configured.table->schema, &posting->built_bytes);
    }
    enum status status = read_rows(posting, false, err);

    for (size_t i = 0; status == STATUS_OK && i < posting->count; i++) {
        const struct destination *destination = posting->destinations[i];
        const struct table *table = destination->metadata->configured.table;
        const struct settings *settings = &destination->metadata->configured.settings;
        struct buffer *directory = buffer_in(arena), *data = buffer_in(arena);

        if (destination->builder->row.count == 0)
            continue;
        builder_encode(destination->builder, directory, data);
        parts[posting->append.part_count++] = (struct wal_part){
            .table = {table->uuid, posting->catalog->name, destination->name},
            .seen = cached_metadata_state(destination->metadata),
            .triggers = {settings->flush_bytes, settings->flush_rows, settings->flush_wait_ms},
            .row_count = (int64_t)destination->builder->row.count,
            .directory = buffer_bytes(directory),
            .data = buffer_bytes(data),
        };
        status = admit(posting, destination, &parts[posting->append.part_count - 1], err);
    }
    posting->append.parts = parts;
    arena_release(&builders);
    return status;
}
