/* Each file has two keys in an open-addressed table: one for its path, and one that it shares with its
 * namesakes. The low bits of a key are flags. A pass takes the files whose names hash to it. */
#include "jobs/deletion_candidates.h"

#include "base/arena_meter.h"
#include "base/map.h"
#include "base/spool.h"

enum {
    SPARED = 1,
    TAKEN = 2, /* the slot is */
    FLAGS = SPARED | TAKEN,
    SLOTS_PER_FILE = 3,
    BLOCK_BYTES = 256 * KIB,
};

struct record_head {
    int64_t size;
    int64_t modified_ms;
    size_t uri_size; /* with its NUL */
};

struct sieve {
    enum sieve_source source;
    const char *scratch_dir;
    struct spool *spool;
    struct buffer *record;
    int64_t memory_bytes;
    int64_t count;

    /* While it sifts. */
    uint64_t pass, pass_count;
    size_t in_pass;
    uint64_t *slots;
    size_t slot_count;
    file_visitor *visit, *visit_spared;
    void *context;
};

struct sieve *sieve_in(struct arena *arena, enum sieve_source source, const char *scratch_dir,
                       int64_t memory_bytes)
{
    struct sieve *sieve = ARENA_NEW(arena, struct sieve);

    sieve->source = source;
    sieve->scratch_dir = scratch_dir;
    sieve->spool = spool_in(arena, scratch_dir, (size_t)MIN(memory_bytes / 4, MIB));
    sieve->record = buffer_in(arena);
    sieve->memory_bytes = memory_bytes;
    return sieve;
}

struct sieve *sieve_like(struct arena *arena, const struct sieve *other)
{
    return sieve_in(arena, other->source, other->scratch_dir, other->memory_bytes);
}

enum status sieve_add(struct sieve *sieve, const struct listed_file *file, struct error *err)
{
    struct record_head head = {file->size, file->modified_ms, strlen(file->uri) + 1};

    buffer_resize(sieve->record, 0);
    buffer_add(sieve->record, &head, sizeof head);
    buffer_add(sieve->record, file->uri, head.uri_size);
    TRY(spool_add(sieve->spool, buffer_bytes(sieve->record), err));
    sieve->count++;
    return STATUS_OK;
}

int64_t sieve_count(const struct sieve *sieve)
{
    return sieve->count;
}

/* Visits the block's whole records, and leaves the beginning of the next. */
static enum status visit_block(struct buffer *block, file_visitor *visit, void *context, struct error *err)
{
    struct record_head head;
    size_t at = 0;

    for (; block->size - at >= sizeof head; at += sizeof head + head.uri_size) {
        memcpy(&head, block->data + at, sizeof head);
        if (block->size - at - sizeof head < head.uri_size)
            break;
        TRY(visit(
            context,
            &(struct listed_file){(const char *)block->data + at + sizeof head, head.size, head.modified_ms},
            err));
    }
    memmove(block->data, block->data + at, block->size - at);
    buffer_resize(block, block->size - at);
    return STATUS_OK;
}

enum status sieve_each(const struct sieve *sieve, file_visitor *visit, void *context, struct error *err)
{
    int64_t size = spool_size(sieve->spool);
    enum status status = STATUS_OK;
    struct buffer block = {0};

    for (int64_t offset = 0; status == STATUS_OK && offset < size; offset += BLOCK_BYTES) {
        status = spool_read(sieve->spool, offset, (size_t)MIN(size - offset, BLOCK_BYTES), &block, err);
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
static bool find_keys(const struct sieve *sieve, const char *uri, int64_t size_bytes, struct keys *keys)
{
    const char *slash = strrchr(uri, '/');
    uint64_t name = hash_bytes(bytes_of_text(slash ? slash + 1 : uri), 0);
    struct arena arena = {0};

    if (name % sieve->pass_count != sieve->pass)
        return false;
    keys->name =
        hash_bytes(bytes_of(&size_bytes, sieve->source == FROM_METADATA ? sizeof size_bytes : 0), name);
    keys->path = hash_bytes(bytes_of_text(storage_canonical(&arena, uri)), 1);
    arena_release(&arena);
    return true;
}

/* The key's slot, or the empty one where it belongs. */
static uint64_t *slot_of(const struct sieve *sieve, uint64_t key)
{
    size_t index = (key >> 2) % sieve->slot_count;

    while (sieve->slots[index] && (sieve->slots[index] | FLAGS) != (key | FLAGS))
        index = index + 1 == sieve->slot_count ? 0 : index + 1;
    return &sieve->slots[index];
}

static enum status count_file(void *context, const struct listed_file *file, struct error *err)
{
    struct sieve *sieve = context;

    (void)err;
    sieve->in_pass += find_keys(sieve, file->uri, file->size, &(struct keys){0});
    return STATUS_OK;
}

static enum status enter_file(void *context, const struct listed_file *file, struct error *err)
{
    const struct sieve *sieve = context;
    struct keys keys;

    (void)err;
    if (find_keys(sieve, file->uri, file->size, &keys)) {
        *slot_of(sieve, keys.path) = (keys.path & ~(uint64_t)FLAGS) | TAKEN;
        *slot_of(sieve, keys.name) = (keys.name & ~(uint64_t)FLAGS) | TAKEN;
    }
    return STATUS_OK;
}

static bool mark(const struct sieve *sieve, uint64_t key)
{
    uint64_t *slot = slot_of(sieve, key);

    if (*slot)
        *slot |= SPARED;
    return *slot != 0;
}

bool sieve_spare(struct sieve *sieve, const char *uri, int64_t size_bytes)
{
    struct keys keys;

    if (!find_keys(sieve, uri, size_bytes, &keys))
        return true;
    bool listed = mark(sieve, keys.path);

    if (!listed || sieve->source == FROM_METADATA)
        mark(sieve, keys.name);
    return listed;
}

/* A file that is spared under one record is spared under all, whatever size they state. */
static enum status spread_mark(void *context, const struct listed_file *file, struct error *err)
{
    const struct sieve *sieve = context;
    struct keys keys;

    (void)err;
    if (find_keys(sieve, file->uri, file->size, &keys) && *slot_of(sieve, keys.name) & SPARED)
        mark(sieve, keys.path);
    return STATUS_OK;
}

static enum status report_spared(void *context, const struct listed_file *file, struct error *err)
{
    const struct sieve *sieve = context;
    struct keys keys;
    bool spared = find_keys(sieve, file->uri, file->size, &keys) && *slot_of(sieve, keys.path) & SPARED;

    return spared ? sieve->visit_spared(sieve->context, file, err) : STATUS_OK;
}

static enum status pass_file(void *context, const struct listed_file *file, struct error *err)
{
    const struct sieve *sieve = context;
    struct keys keys;

    if (!find_keys(sieve, file->uri, file->size, &keys) || *slot_of(sieve, keys.path) & SPARED)
        return STATUS_OK;
    mark(sieve, keys.path);
    return sieve->visit(sieve->context, file, err);
}

static enum status run_pass(struct sieve *sieve, struct arena *arena, sieve_sparer *spare, struct error *err)
{
    sieve->in_pass = sieve->pass_count > 1 ? 0 : (size_t)sieve->count;
    if (sieve->pass_count > 1)
        TRY(sieve_each(sieve, count_file, sieve, err));
    sieve->slot_count = SLOTS_PER_FILE * sieve->in_pass + 1;
    arena_meter(arena);
    TRY(arena_reserve(arena, sieve->slot_count * sizeof *sieve->slots, err));
    sieve->slots = ARENA_ARRAY(arena, uint64_t, sieve->slot_count);
    TRY(sieve_each(sieve, enter_file, sieve, err));
    TRY(spare(sieve->context, sieve, err));
    TRY(sieve_each(sieve, spread_mark, sieve, err));
    if (sieve->visit_spared)
        TRY(sieve_each(sieve, report_spared, sieve, err));
    return sieve_each(sieve, pass_file, sieve, err);
}

enum status sieve_sift(struct sieve *sieve, sieve_sparer *spare, file_visitor *visit, void *context,
                       struct error *err)
{
    return sieve_split(sieve, spare, visit, NULL, context, err);
}

enum status sieve_split(struct sieve *sieve, sieve_sparer *spare, file_visitor *visit,
                        file_visitor *visit_spared, void *context, struct error *err)
{
    enum status status = STATUS_OK;

    sieve->visit = visit;
    sieve->visit_spared = visit_spared;
    sieve->context = context;
    sieve->pass_count =
        1 + (uint64_t)(sieve->count * SLOTS_PER_FILE * (int64_t)sizeof *sieve->slots / sieve->memory_bytes);
    for (sieve->pass = 0; status == STATUS_OK && sieve->pass < sieve->pass_count; sieve->pass++) {
        struct arena arena = {0};

        status = run_pass(sieve, &arena, spare, err);
        arena_release(&arena);
        sieve->slots = NULL;
    }
    return status;
}

enum status sieve_add_visited(void *sieve, const char *uri, int64_t size_bytes, struct error *err)
{
    return sieve_add(sieve, &(struct listed_file){uri, size_bytes, 0}, err);
}

enum status sieve_spare_visited(void *sieve, const char *uri, int64_t size_bytes, struct error *err)
{
    (void)err;
    sieve_spare(sieve, uri, size_bytes);
    return STATUS_OK;
}

enum status sieve_add_listed(void *sieve, const struct listed_file *file, struct error *err)
{
    return sieve_add(sieve, file, err);
}
