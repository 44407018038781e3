/* While the list is filtered, each file has two keys in an open-addressed hash table. One is for its path.
 * The other is for its name, and for FROM_METADATA also its size, so several files may share it. The low bits
 * of a key are flags. Each pass takes the files whose names hash to that pass. */
#include "jobs/housekeeping/deletion_candidates.h"

#include "base/arena_meter.h"
#include "base/map.h"
#include "base/spool.h"

enum {
    KEPT = 1,
    OCCUPIED = 2, /* so that no key is 0, which is an empty slot */
    FLAGS = KEPT | OCCUPIED,
    FLAG_BITS = 2,
    SLOTS_PER_FILE = 3,
    BLOCK_BYTES = 256 * KIB,
};

struct record_header {
    int64_t size;
    int64_t modified_ms;
    size_t uri_size; /* with its NUL */
};

struct deletion_candidates {
    enum candidates_source source;
    const char *scratch_dir;
    struct spool *spool;
    struct buffer *record;
    int64_t memory_bytes;
    int64_t count;

    /* While it is filtered. */
    uint64_t pass, pass_count;
    size_t in_pass;
    uint64_t *slots;
    size_t slot_count;
    file_visitor *visit, *visit_kept;
    void *context;
};

struct deletion_candidates *candidates_in(struct arena *arena, enum candidates_source source,
                                          const char *scratch_dir, int64_t memory_bytes)
{
    struct deletion_candidates *candidates = ARENA_NEW(arena, struct deletion_candidates);

    candidates->source = source;
    candidates->scratch_dir = scratch_dir;
    candidates->spool = spool_in(arena, scratch_dir, (size_t)MIN(memory_bytes / 4, MIB));
    candidates->record = buffer_in(arena);
    candidates->memory_bytes = memory_bytes;
    return candidates;
}

struct deletion_candidates *candidates_like(struct arena *arena, const struct deletion_candidates *other)
{
    return candidates_in(arena, other->source, other->scratch_dir, other->memory_bytes);
}

enum status candidates_add(struct deletion_candidates *candidates, const struct listed_file *file,
                           struct error *err)
{
    struct record_header header = {file->size, file->modified_ms, strlen(file->uri) + 1};

    buffer_resize(candidates->record, 0);
    buffer_add(candidates->record, &header, sizeof header);
    buffer_add(candidates->record, file->uri, header.uri_size);
    TRY(spool_add(candidates->spool, buffer_bytes(candidates->record), err));
    candidates->count++;
    return STATUS_OK;
}

int64_t candidates_count(const struct deletion_candidates *candidates)
{
    return candidates->count;
}

/* Visits the block's whole records, and leaves the beginning of the next. */
static enum status visit_block(struct buffer *block, file_visitor *visit, void *context, struct error *err)
{
    struct record_header header;
    size_t at = 0;

    for (; block->size - at >= sizeof header; at += sizeof header + header.uri_size) {
        memcpy(&header, block->data + at, sizeof header);
        if (block->size - at - sizeof header < header.uri_size)
            break;
        TRY(visit(context,
                  &(struct listed_file){(const char *)block->data + at + sizeof header, header.size,
                                        header.modified_ms},
                  err));
    }
    memmove(block->data, block->data + at, block->size - at);
    buffer_resize(block, block->size - at);
    return STATUS_OK;
}

enum status candidates_each(const struct deletion_candidates *candidates, file_visitor *visit, void *context,
                            struct error *err)
{
    int64_t size = spool_size(candidates->spool);
    enum status status = STATUS_OK;
    struct buffer block = {0};

    for (int64_t offset = 0; status == STATUS_OK && offset < size; offset += BLOCK_BYTES) {
        status = spool_read(candidates->spool, offset, (size_t)MIN(size - offset, BLOCK_BYTES), &block, err);
        if (status == STATUS_OK)
            status = visit_block(&block, visit, context, err);
    }
    buffer_free(&block);
    return status;
}

struct keys {
    uint64_t path, name;
};

/* False for a file of another pass. */
static bool find_keys(const struct deletion_candidates *candidates, const char *uri, int64_t size_bytes,
                      struct keys *keys)
{
    const char *slash = strrchr(uri, '/');
    uint64_t name = hash_bytes(bytes_of_text(slash ? slash + 1 : uri), 0);
    struct arena arena = {0};

    if (name % candidates->pass_count != candidates->pass)
        return false;
    size_t size_part = candidates->source == FROM_METADATA ? sizeof size_bytes : 0;

    keys->name = hash_bytes(bytes_of(&size_bytes, size_part), name);
    keys->path = hash_bytes(bytes_of_text(storage_canonical(&arena, uri)), 1);
    arena_release(&arena);
    return true;
}

/* The key's slot, or the empty one where it belongs. */
static uint64_t *slot_of(const struct deletion_candidates *candidates, uint64_t key)
{
    size_t index = (key >> FLAG_BITS) % candidates->slot_count;

    while (candidates->slots[index] && (candidates->slots[index] | FLAGS) != (key | FLAGS))
        index = index + 1 == candidates->slot_count ? 0 : index + 1;
    return &candidates->slots[index];
}

static enum status count_file(void *context, const struct listed_file *file, struct error *err)
{
    struct deletion_candidates *candidates = context;

    (void)err;
    candidates->in_pass += find_keys(candidates, file->uri, file->size, &(struct keys){0});
    return STATUS_OK;
}

static enum status enter_file(void *context, const struct listed_file *file, struct error *err)
{
    const struct deletion_candidates *candidates = context;
    struct keys keys;

    (void)err;
    if (find_keys(candidates, file->uri, file->size, &keys)) {
        *slot_of(candidates, keys.path) = (keys.path & ~(uint64_t)FLAGS) | OCCUPIED;
        *slot_of(candidates, keys.name) = (keys.name & ~(uint64_t)FLAGS) | OCCUPIED;
    }
    return STATUS_OK;
}

static bool mark(const struct deletion_candidates *candidates, uint64_t key)
{
    uint64_t *slot = slot_of(candidates, key);

    if (*slot)
        *slot |= KEPT;
    return *slot != 0;
}

bool candidates_keep(struct deletion_candidates *candidates, const char *uri, int64_t size_bytes)
{
    struct keys keys;

    if (!find_keys(candidates, uri, size_bytes, &keys))
        return true;
    bool listed = mark(candidates, keys.path);

    if (!listed || candidates->source == FROM_METADATA)
        mark(candidates, keys.name);
    return listed;
}

/* A file that is kept under one record is kept under all, whatever size they state. */
static enum status spread_mark(void *context, const struct listed_file *file, struct error *err)
{
    const struct deletion_candidates *candidates = context;
    struct keys keys;

    (void)err;
    if (find_keys(candidates, file->uri, file->size, &keys) && *slot_of(candidates, keys.name) & KEPT)
        mark(candidates, keys.path);
    return STATUS_OK;
}

static enum status report_kept(void *context, const struct listed_file *file, struct error *err)
{
    const struct deletion_candidates *candidates = context;
    struct keys keys;
    bool kept = find_keys(candidates, file->uri, file->size, &keys) && *slot_of(candidates, keys.path) & KEPT;

    if (!kept)
        return STATUS_OK;
    return candidates->visit_kept(candidates->context, file, err);
}

static enum status report_unused(void *context, const struct listed_file *file, struct error *err)
{
    const struct deletion_candidates *candidates = context;
    struct keys keys;

    if (!find_keys(candidates, file->uri, file->size, &keys) || *slot_of(candidates, keys.path) & KEPT)
        return STATUS_OK;
    /* The mark keeps a file that was added twice from being visited twice. */
    mark(candidates, keys.path);
    return candidates->visit(candidates->context, file, err);
}

static enum status run_pass(struct deletion_candidates *candidates, struct arena *arena,
                            candidates_keeper *keep, struct error *err)
{
    candidates->in_pass = candidates->pass_count > 1 ? 0 : (size_t)candidates->count;
    if (candidates->pass_count > 1)
        TRY(candidates_each(candidates, count_file, candidates, err));
    candidates->slot_count = SLOTS_PER_FILE * candidates->in_pass + 1;
    arena_meter(arena);
    TRY(arena_reserve(arena, candidates->slot_count * sizeof *candidates->slots, err));
    candidates->slots = ARENA_ARRAY(arena, uint64_t, candidates->slot_count);
    TRY(candidates_each(candidates, enter_file, candidates, err));
    TRY(keep(candidates->context, candidates, err));
    TRY(candidates_each(candidates, spread_mark, candidates, err));
    if (candidates->visit_kept)
        TRY(candidates_each(candidates, report_kept, candidates, err));
    return candidates_each(candidates, report_unused, candidates, err);
}

enum status candidates_filter(struct deletion_candidates *candidates, candidates_keeper *keep,
                              file_visitor *visit, void *context, struct error *err)
{
    return candidates_split(candidates, keep, visit, NULL, context, err);
}

enum status candidates_split(struct deletion_candidates *candidates, candidates_keeper *keep,
                             file_visitor *visit, file_visitor *visit_kept, void *context, struct error *err)
{
    int64_t table_bytes = candidates->count * SLOTS_PER_FILE * (int64_t)sizeof *candidates->slots;
    enum status status = STATUS_OK;

    candidates->visit = visit;
    candidates->visit_kept = visit_kept;
    candidates->context = context;
    candidates->pass_count = 1 + (uint64_t)(table_bytes / candidates->memory_bytes);
    for (candidates->pass = 0; status == STATUS_OK && candidates->pass < candidates->pass_count;
         candidates->pass++) {
        struct arena arena = {0};

        status = run_pass(candidates, &arena, keep, err);
        arena_release(&arena);
        candidates->slots = NULL;
    }
    return status;
}

enum status candidates_add_visited(void *candidates, const char *uri, int64_t size_bytes, struct error *err)
{
    return candidates_add(candidates, &(struct listed_file){uri, size_bytes, 0}, err);
}

enum status candidates_keep_visited(void *candidates, const char *uri, int64_t size_bytes, struct error *err)
{
    (void)err;
    candidates_keep(candidates, uri, size_bytes);
    return STATUS_OK;
}

enum status candidates_add_listed(void *candidates, const struct listed_file *file, struct error *err)
{
    return candidates_add(candidates, file, err);
}
