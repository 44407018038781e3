#include "tables/committed_metadata.h"

#include "base/budget.h"
#include "base/reservation.h"

#include <stdlib.h>

enum {
    MEMORY_PER_JSON_BYTE = 3
};

static void release_bytes(void *bytes)
{
    budget_release(BUDGET_CACHE, *(const int64_t *)bytes);
}

/* A REST catalog may vend the only keys to a table, and does so with a load. If Sinter has no keys of its
 * own, the table gets a storage that reaches no remote file. An evaluation that needs one then falls back to
 * a load. */
static const struct storage *storage_of(const struct catalog_view *catalog, struct arena *arena)
{
    bool has_own_keys = hosting_serves(catalog->client) || json_get(catalog->properties, "s3.access-key-id");

    if (!has_own_keys)
        return storage_default();
    return storage_retain(catalog_storage(catalog->client), arena);
}

static bool fill(struct committed_metadata *committed, const struct catalog_view *catalog, struct bytes reply)
{
    int64_t *bytes = ARENA_NEW(&committed->arena, int64_t);
    struct json *body;
    struct error err;

    *bytes = (int64_t)reply.size * MEMORY_PER_JSON_BYTE;
    if (!budget_try_reserve(BUDGET_CACHE, *bytes))
        return false;
    arena_defer(&committed->arena, release_bytes, bytes);
    if (json_parse(&committed->arena, reply, METADATA_JSON_DEPTH, &body, &err) != STATUS_OK)
        return false;
    const char *location = json_get_text(body, "metadata-location");

    committed->version = location ? catalog_version_of(location) : NO_VERSION;
    return location && table_from_json(&committed->arena, storage_of(catalog, &committed->arena), location,
                                       json_get(body, "metadata"), &committed->table, &err) == STATUS_OK;
}

struct committed_metadata *committed_metadata_new(const struct catalog_view *catalog, struct bytes reply)
{
    struct committed_metadata *committed = memory_zeroed(sizeof *committed);

    /* This only saves a load, which is not worth making the events behind it wait for memory. */
    reservation_forbid_waiting();
    bool filled = fill(committed, catalog, reply);

    memory_task_end();
    if (filled)
        return committed;
    committed_metadata_free(committed);
    return NULL;
}

void committed_metadata_free(struct committed_metadata *committed)
{
    if (committed)
        arena_release(&committed->arena);
    free(committed);
}

bool committed_metadata_follows(const struct committed_metadata *committed, uint64_t version)
{
    const struct json *log = json_get(committed->table->json, "metadata-log");

    for (size_t i = json_length(log); i-- > 0;) {
        const char *uri = json_get_text(json_at(log, i), "metadata-file");

        if (uri && catalog_version_of(uri) == version)
            return true;
    }
    return false;
}
