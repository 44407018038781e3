/* Turning position-delete files into deletion vectors, all in one Puffin file. */
#include "engine/rewrite/rewrite.h"

#include "formats/iceberg/locations.h"
#include "formats/puffin/puffin.h"

static void add_vector(struct rewrite *rewrite, struct puffin *puffin, const char *path,
                       struct deletion_vector *vector, const char *data_file)
{
    struct blob_place place = puffin_add_vector(puffin, vector, data_file);

    *ARENA_PUSH(rewrite->arena, rewrite->result->files, rewrite->result->count) = (struct data_file){
        .content = CONTENT_POSITION_DELETES,
        .path = path,
        .format = "PUFFIN",
        .partition = rewrite->task->partition,
        .record_count = deletion_vector_count(vector),
        .block_size_bytes = UNSET,
        .sort_order_id = UNSET,
        .referenced_data_file = data_file,
        .content_offset = {true, place.offset},
        .content_size = {true, place.size_bytes},
    };
}

enum status output_vectors(struct rewrite *rewrite, struct error *err)
{
    const struct rewrite_task *task = rewrite->task;
    const struct table *table = task->configured->table;
    const struct vector_set *present = rewrite->input.vectors;
    struct arena *scratch = rewrite->columns.arena;
    struct deletion_vector **by_file = ARENA_ARRAY(scratch, struct deletion_vector *, task->group->count);
    struct puffin puffin = puffin_begin(scratch);
    const char *path = location_of_data(rewrite->arena, table, task->partition,
                                        arena_printf(scratch, "%s-deletes.puffin", task->name));

    TRY(live_scan_check(&rewrite->input, rewrite->engine->duck, err));
    TRY(positions_collect(scratch, rewrite->engine->duck, live_scan_deleted_rows(&rewrite->input), by_file,
                          err));
    for (size_t i = 0; i < task->group->count; i++) {
        /* A file's stored vector has already replaced its position deletes. */
        bool has_stored_vector = present && present->by_file[i];

        if (by_file[i] && !has_stored_vector)
            add_vector(rewrite, &puffin, path, by_file[i], task->group->files[i].path);
    }
    if (rewrite->result->count == 0)
        return STATUS_OK;
    struct bytes content = puffin_finish(&puffin);

    for (size_t i = 0; i < rewrite->result->count; i++)
        rewrite->result->files[i].size_bytes = (int64_t)content.size;
    return storage_write(table->storage, task->recorder, path, content, err);
}
