#include "ingest/read_view.h"

#include "base/text.h"
#include "tables/pins.h"

enum {
    MOST_TRIES = 4
};

/* A copy that was registered from another table's metadata has its UUID, and none of its unflushed rows. */
static enum status disown_rows(const struct tail_source *source, struct arena *arena, struct table_name name,
                               struct tail *tail, struct error *err)
{
    struct stream_name stream = {tail->head->subject.table->uuid, source->catalog->name, name};

    if (tail->pin.count == 0)
        return STATUS_OK;
    enum status status =
        heads_follow_rename(source->heads, source->registry, source->wal, arena, &stream, err);

    if (status != STATUS_CONFLICT)
        return status;
    tail->pin = (struct wal_pin){0};
    return STATUS_OK;
}

/* Expiry keeps the head's snapshot for as long as the arena lasts, if the table has that UUID. */
static enum status load_pinned(const struct tail_source *source, struct arena *arena, struct table_name name,
                               const char *uuid, const struct head **head, struct error *err)
{
    struct arena loading = {0};

    pins_hold(source->registry, &loading, uuid, NO_SNAPSHOT, PIN_LOADING);
    enum status status = heads_check(source->heads, arena, source->catalog, name, head, err);

    if (*head)
        pins_hold(source->registry, arena, uuid, table_current_id((*head)->subject.table), PIN_ONE);
    arena_release(&loading);
    return status;
}

/* The log is pinned before the catalog is asked. A batch that is trimmed before the pin was flushed before
 * it, so the head has it; and the head's marks tell which of the pinned ones it has too. Which stream to pin
 * is a guess from the last head, which is right unless that is of another table. */
enum status tail_pin(const struct tail_source *source, struct arena *arena, struct table_name name,
                     struct tail *tail, struct error *err)
{
    *tail = (struct tail){.head = heads_last(source->heads, arena, source->catalog, name)};
    for (int tries = 0; tries < MOST_TRIES; tries++) {
        const char *uuid = tail->head ? tail->head->subject.table->uuid : NULL;

        tail->pin = uuid ? wal_pin(source->wal, arena, uuid) : (struct wal_pin){0};
        enum status status = load_pinned(source, arena, name, uuid, &tail->head, err);

        tail->stale = status != STATUS_OK;
        if (tail->stale && (status != STATUS_UNAVAILABLE || !tail->head || !source->allow_stale))
            return status;
        if (text_equal(uuid, tail->head->subject.table->uuid))
            return disown_rows(source, arena, name, tail, err);
    }
    return error_set(err, STATUS_UNAVAILABLE, "%s keeps being dropped and created",
                     table_name_text(arena, name));
}

enum status tail_select(struct arena *arena, const struct table *table, struct lineage lineage,
                        struct tail *tail, struct error *err)
{
    const struct wal_pin *pin = &tail->pin;
    struct backlog backlog;

    TRY(backlog_assess(arena, pin, table, lineage, &backlog, err));
    if (backlog.in_doubt)
        return error_set(err, STATUS_CONFLICT, "its unflushed rows are held, since %s", backlog.hold.reason);
    tail->batches = ARENA_ARRAY(arena, struct wal_batch, pin->count);
    tail->count = 0;
    tail->held_rows = pin->set_aside_rows;
    for (size_t i = backlog.flushed; i < pin->count; i++) {
        if (backlog.held[i])
            tail->held_rows += pin->batches[i].row_count;
        else
            tail->batches[tail->count++] = pin->batches[i];
    }
    return STATUS_OK;
}

enum status tail_read(const struct tail_source *source, struct arena *arena, struct table_name name,
                      struct tail *tail, struct error *err)
{
    TRY(tail_pin(source, arena, name, tail, err));
    if (tail->pin.count == 0)
        return STATUS_OK;
    if (!tail->head->subject.readable)
        return error_set(err, STATUS_UNSUPPORTED, "%s", tail->head->subject.block.message);
    return tail_select(arena, tail->head->subject.table, tail->head->lineage, tail, err);
}
