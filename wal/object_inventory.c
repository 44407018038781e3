#include "wal/object_inventory.h"

#include "base/log.h"
#include "base/map.h"
#include "wal/object_end.h"

#include <stdlib.h>

#define ACCEPTANCE_PREFIX "accept-loss-"

enum {
    MAX_NAMED_RUNS = 8,
    MAX_CHECK_TRIES = 4,
};

struct losses {
    struct object_run *runs;
    size_t count;
};

static enum status note_object(void *context, const struct listed_file *file, struct error *err)
{
    struct inventory *inventory = context;
    const char *name = file->uri + strlen(inventory->site->folder);
    uint64_t number = object_number(name);

    (void)err;
    inventory->highest = MAX(inventory->highest, number);
    if (number)
        *ARENA_PUSH(&inventory->arena, inventory->objects, inventory->count) =
            (struct listed_object){number, file->size};
    else if (file->size == 0)
        strings_add(&inventory->arena, &inventory->other_names, arena_strdup(&inventory->arena, name));
    return STATUS_OK;
}

static int by_number(const void *left, const void *right)
{
    const struct listed_object *a = left, *b = right;

    return COMPARE(a->number, b->number);
}

/* The end is read first, so that a log which is growing cannot seem to have lost its last object. */
enum status inventory_list(struct inventory *inventory, struct error *err)
{
    const struct object_site *site = inventory->site;

    arena_release(&inventory->arena);
    *inventory = (struct inventory){.site = site};
    TRY(end_read(site, &inventory->arena, &inventory->highest, err));
    TRY(storage_list(site->storage, site->folder, note_object, inventory, err));
    if (inventory->objects)
        qsort(inventory->objects, inventory->count, sizeof *inventory->objects, by_number);
    return STATUS_OK;
}

/* The place of the first object that has this number or a higher one. */
static size_t place_of(const struct inventory *inventory, uint64_t number)
{
    size_t low = 0, high = inventory->count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (inventory->objects[middle].number < number)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Adds the numbers of the run that were not listed to the losses. */
static void require(struct inventory *inventory, struct object_run run, struct losses *losses)
{
    for (size_t place = place_of(inventory, run.first); run.first < run.end; place++) {
        uint64_t present =
            place < inventory->count ? MIN(inventory->objects[place].number, run.end) : run.end;

        if (present > run.first)
            *ARENA_PUSH(&inventory->arena, losses->runs, losses->count) =
                (struct object_run){run.first, present};
        run.first = present + 1;
    }
}

/* Leaves the object zeroed where it is gone, or an operator has emptied it. */
static enum status read_object(struct inventory *inventory, uint64_t number, struct log_object *object,
                               struct error *err)
{
    const char *uri = object_uri(&inventory->arena, inventory->site->folder, number);
    struct bytes content = {0};

    *object = (struct log_object){0};
    TRY(storage_read_many(inventory->site->storage, &inventory->arena, &uri, 1, INT64_MAX, &content, err));
    if (content.size > 0)
        TRY_IN(object_decode(number, content, object, err), "%s", uri);
    return STATUS_OK;
}

static enum status read_newest(struct inventory *inventory, struct log_object *newest, struct error *err)
{
    *newest = (struct log_object){0};
    for (size_t i = inventory->count; i-- > 0 && !newest->number;) {
        if (inventory->objects[i].size != FENCE_BYTES)
            TRY(read_object(inventory, inventory->objects[i].number, newest, err));
    }
    return STATUS_OK;
}

/* If the manifest is gone, every frame that is there counts. */
static enum status read_manifest(struct inventory *inventory, uint64_t number, struct error *err)
{
    struct log_object manifest;

    TRY(read_object(inventory, number, &manifest, err));
    inventory->needs_manifest = !manifest.number;
    if (!manifest.number)
        return STATUS_OK;
    TRY_IN(manifest_object_decode(&inventory->arena, &manifest, &inventory->runs, &inventory->run_count, err),
           "%s", object_uri(&inventory->arena, inventory->site->folder, number));
    inventory->manifest = number;
    return STATUS_OK;
}

static enum status find_losses(struct inventory *inventory, struct losses *losses, struct error *err)
{
    struct log_object newest;

    TRY(read_newest(inventory, &newest, err));
    /* Nothing has been removed from this number on. */
    uint64_t untrimmed = MAX(newest.manifest, 1);

    if (newest.number && newest.version < FIRST_VERSION_WITH_MANIFESTS) {
        inventory->version_1 = inventory->needs_manifest = true;
        untrimmed = newest.number;
    } else if (newest.manifest) {
        TRY(read_manifest(inventory, newest.manifest, err));
    }
    for (size_t i = 0; i < inventory->run_count; i++)
        require(inventory, inventory->runs[i], losses);
    require(inventory, (struct object_run){untrimmed, inventory->highest + 1}, losses);
    return STATUS_OK;
}

static const char *describe(struct inventory *inventory, const struct losses *losses)
{
    struct arena *arena = &inventory->arena;
    struct buffer *text = buffer_in(arena);

    for (size_t i = 0; i < MIN(losses->count, MAX_NAMED_RUNS); i++) {
        struct object_run run = losses->runs[i];

        buffer_add_text(text, i > 0 ? ", " : "");
        buffer_add_text(text, object_uri(arena, i > 0 ? "" : inventory->site->folder, run.first));
        if (run.end > run.first + 1)
            buffer_printf(text, " to %s", object_uri(arena, "", run.end - 1));
    }
    if (losses->count > MAX_NAMED_RUNS)
        buffer_printf(text, " and others up to %s",
                      object_uri(arena, "", losses->runs[losses->count - 1].end - 1));
    bool single = losses->count == 1 && losses->runs[0].end == losses->runs[0].first + 1;

    buffer_add_text(text, single ? " is missing" : " are missing");
    return buffer_text(text);
}

/* An operator accepts a loss by creating an object whose name is made from the missing numbers. No number is
 * used twice, so that object can accept no other loss, however long it is left there. */
enum status inventory_check(struct inventory *inventory, struct error *err)
{
    struct losses losses = {0};

    TRY(find_losses(inventory, &losses, err));
    if (losses.count == 0)
        return STATUS_OK;
    uint64_t hash = hash_bytes(bytes_of(losses.runs, losses.count * sizeof *losses.runs), 0);
    const char *acceptance =
        arena_printf(&inventory->arena, ACCEPTANCE_PREFIX "%016llx", (unsigned long long)hash);

    if (!strings_contain(&inventory->other_names, acceptance))
        return error_set(err, STATUS_CORRUPT,
                         "%s, and may have held acknowledged rows. Restore what is missing; or, to go on "
                         "without those rows, put an empty object at %s%s",
                         describe(inventory, &losses), inventory->site->folder, acceptance);
    log_warning("%s; %s accepts that loss", describe(inventory, &losses), acceptance);
    inventory->needs_manifest = true;
    return STATUS_OK;
}

static int by_run(const void *number, const void *element)
{
    const struct object_run *run = element;
    uint64_t wanted = *(const uint64_t *)number;

    if (wanted < run->first)
        return -1;
    return wanted >= run->end ? 1 : 0;
}

bool inventory_is_trimmed(const struct inventory *inventory, uint64_t number)
{
    if (number >= inventory->manifest)
        return false;
    return !inventory->runs ||
           !bsearch(&number, inventory->runs, inventory->run_count, sizeof *inventory->runs, by_run);
}

/* A running server may trim between the listing and the reads, which looks like a loss. A true loss is found
 * at every try. */
enum status object_log_check(const struct object_site *site, struct error *err)
{
    struct inventory inventory = {.site = site};
    enum status status = STATUS_CORRUPT;

    for (int tries = 0; tries < MAX_CHECK_TRIES && status == STATUS_CORRUPT; tries++) {
        status = inventory_list(&inventory, err);
        if (status == STATUS_OK)
            status = inventory_check(&inventory, err);
    }
    arena_release(&inventory.arena);
    return status;
}
