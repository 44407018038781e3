/* What is known of how a table's storage answers, without asking it. base/peer.h keeps that record, for each
 * endpoint and bucket and for each table in it.
 *
 * After 5 s of silence, one request a second still tries and the others fail at once. A request that has
 * waited a second may also fail, if its thread or its memory is needed. */
#include "storage/s3/client.h"

#include "base/peer.h"
#include "base/text.h"
#include "base/units.h"

/* A table's place in base/peer.h. */
struct place {
    const char *peer; /* NULL for a local table */
    uint64_t table;
};

static struct place place_of(struct arena *arena, const struct storage *storage, const char *location)
{
    if (!storage->s3 || !storage_is_remote(location))
        return (struct place){0};
    const char *uri =
        arena_printf(arena, "%s%smetadata/", location, text_ends_with(location, "/") ? "" : "/");

    return (struct place){s3_peer(arena, s3_client_for(storage, uri), s3_bucket(arena, uri)),
                          s3_table_of(uri)};
}

int64_t storage_stalled_ms(const struct storage *storage, const char *location)
{
    struct arena arena = {0};
    struct place place = place_of(&arena, storage, location);
    int64_t stalled_ms = place.peer ? peer_stalled_ms(place.peer, place.table) : -1;

    arena_release(&arena);
    return stalled_ms;
}

int64_t storage_postponement_ms(const struct storage *storage, const char *location)
{
    struct arena arena = {0};
    struct place place = place_of(&arena, storage, location);
    int64_t postponement_ms = place.peer ? peer_postponement_ms(place.peer) : 0;

    arena_release(&arena);
    return postponement_ms;
}

const char *storage_silence(struct arena *arena, const struct storage *storage, const char *location)
{
    struct place place = place_of(arena, storage, location);

    if (!place.peer)
        return NULL;
    bool is_silent = peer_is_silent(place.peer) || peer_stalled_ms(place.peer, place.table) >= PEER_SILENT_MS;

    if (!is_silent)
        return NULL;
    return arena_printf(arena, "%s has not answered for over %s", place.peer,
                        units_duration(PEER_SILENT_MS).text);
}
