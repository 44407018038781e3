#include "wal/marks.h"

#include "base/clock.h"

#include <stdlib.h>

enum {
    FORMAT_VERSION = 1,
    EPOCH_DIGITS = 16,
    MAX_JSON_DEPTH = 4,
};
#define KEEP_MS (30 * DAY_MS)

static enum status parse(const struct json *json, struct marks *marks, struct error *err)
{
    const struct json *epochs = json_get(json, "epochs");
    int64_t version = json_get_int64(json, "version", 0);

    if (version > FORMAT_VERSION)
        return error_set(err, STATUS_UNSUPPORTED, "it has version %lld, and this Sinter reads up to %d",
                         (long long)version, FORMAT_VERSION);
    bool valid = version > 0 && json_kind(epochs) == JSON_OBJECT &&
                 json_int64(json_get(json, "forgotten-ms"), &marks->forgotten_ms);

    for (struct json_member member = {0}; valid && json_next(epochs, &member);) {
        struct mark *mark = &marks->items[marks->count++];
        char *end;

        mark->epoch = strtoull(member.key, &end, 16);
        valid = marks->count <= MAX_MARKS && end == member.key + EPOCH_DIGITS &&
                json_int64(json_at(member.value, 0), &mark->sequence) &&
                json_int64(json_at(member.value, 1), &mark->time_ms);
    }
    return valid ? STATUS_OK : error_set(err, STATUS_CORRUPT, "it is not as Sinter wrote it");
}

enum status marks_read(const struct table *table, struct marks *marks, struct error *err)
{
    return marks_parse(table_property(table, MARKS_PROPERTY, NULL), marks, err);
}

enum status marks_parse(const char *text, struct marks *marks, struct error *err)
{
    struct arena arena = {0};
    struct json *json;

    *marks = (struct marks){0};
    if (!text)
        return STATUS_OK;
    enum status status = json_parse(&arena, bytes_of_text(text), MAX_JSON_DEPTH, &json, err);

    if (status == STATUS_OK)
        status = parse(json, marks, err);
    else if (status == STATUS_INVALID)
        status = STATUS_CORRUPT;
    arena_release(&arena);
    return status == STATUS_OK ? status : error_recast(err, status, "the table property " MARKS_PROPERTY);
}

static size_t index_of(const struct marks *marks, uint64_t epoch)
{
    size_t index = 0;

    while (index < marks->count && marks->items[index].epoch != epoch)
        index++;
    return index;
}

enum flush_state marks_judge(const struct marks *marks, const struct mark *batch)
{
    size_t index = index_of(marks, batch->epoch);

    if (index < marks->count)
        return batch->sequence <= marks->items[index].sequence ? FLUSHED : NOT_FLUSHED;
    return batch->time_ms <= marks->forgotten_ms ? TOO_OLD_TO_TELL : NOT_FLUSHED;
}

void marks_advance(struct marks *marks, const struct mark *batch)
{
    size_t index = index_of(marks, batch->epoch);

    if (index == marks->count)
        marks->count++;
    marks->items[index] = *batch;
}

static int newest_first(const void *left, const void *right)
{
    const struct mark *a = left, *b = right;

    return COMPARE(b->time_ms, a->time_ms);
}

const char *marks_text(struct arena *arena, struct marks *marks, const struct marks *before, int64_t now_ms)
{
    struct json *json = json_new_object(arena);
    size_t excess = marks->count - MIN(marks->count, MAX_MARKS);

    json_put_int64(json, "version", FORMAT_VERSION);
    struct json *epochs = json_put_object(json, "epochs");

    qsort(marks->items, marks->count, sizeof *marks->items, newest_first);
    for (size_t i = marks->count; i-- > 0;) {
        const struct mark *mark = &marks->items[i];
        size_t earlier = index_of(before, mark->epoch);
        bool moved = earlier == before->count || before->items[earlier].sequence != mark->sequence;
        bool has_expired = mark->time_ms < now_ms - KEEP_MS;

        if (!moved && (excess > 0 || has_expired)) {
            if (excess > 0)
                excess--;
            marks->forgotten_ms = MAX(marks->forgotten_ms, mark->time_ms);
            continue;
        }
        struct json *item = json_put_array(
            epochs, arena_printf(arena, "%0*llx", EPOCH_DIGITS, (unsigned long long)mark->epoch));

        json_put_int64(item, NULL, mark->sequence);
        json_put_int64(item, NULL, mark->time_ms);
    }
    json_put_int64(json, "forgotten-ms", marks->forgotten_ms);
    return json_print(json);
}
