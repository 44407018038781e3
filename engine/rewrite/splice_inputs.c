#include "engine/rewrite/splice_inputs.h"

#include "base/files.h"
#include "base/parallel.h"
#include "engine/scan/row_lineage.h"
#include "formats/iceberg/name_mapping.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    SMALL_FILE_BYTES = 64 * KIB, /* is read once and held, since each column would open it again */
    FILES_PER_THREAD = 16,
    MEMORY_PARTS = 5, /* small files may take one such part of the engine's memory, and footers another */
};

/* One thread's share of the files. */
struct opener {
    struct opening *opening;
    struct arena kept;
    struct map *matches; /* by encoded schema */
    struct buffer content;
    size_t index; /* of the file at hand */
};

/* Shared by the threads. Each writes only its own opener and its own files' sources, so there is no lock. */
struct opening {
    const struct parquet_layout *layout;
    const struct scan_input *input;
    const struct transfer *files;
    struct parquet_source *sources;
    struct opener *openers;
    size_t opener_count;
    _Atomic int64_t room_for_content, room_for_footers;
};

static enum status read_footer(struct opener *opener, struct arena *scratch, const char *path,
                               struct parquet_footer *footer, struct error *err)
{
    int64_t size;
    int file;

    buffer_resize(&opener->content, 0);
    TRY(files_open(path, &file, &size, err));
    enum status status;

    if (size <= SMALL_FILE_BYTES)
        status = files_read_at(file, 0, buffer_reserve(&opener->content, (size_t)size), (size_t)size, err);
    else
        status = parquet_read_open_footer(scratch, file, size, footer, err);
    close(file);
    if (status != STATUS_OK || size > SMALL_FILE_BYTES)
        return status;
    buffer_resize(&opener->content, (size_t)size);
    return parquet_decode_footer(scratch, buffer_bytes(&opener->content), footer, err);
}

static enum status find_matches(struct opener *opener, const struct parquet_footer *footer,
                                const struct column_match **matches, struct error *err)
{
    *matches = map_get(opener->matches, footer->encoded_schema);
    if (*matches)
        return STATUS_OK;
    TRY(parquet_match(&opener->kept, opener->opening->layout, &footer->root, matches, err));
    /* Only the name mapping tells whether such a column may be left out. */
    for (size_t i = 0; i < footer->leaf_count; i++) {
        if (footer->leaves[i]->field_id == PARQUET_NO_ID)
            return error_set(err, STATUS_UNSUPPORTED, "its column %s has no field id",
                             footer->leaves[i]->name);
        if (column_id_is_foreign(opener->opening->input->table, footer->leaves[i]->field_id))
            return error_set(err, STATUS_UNSUPPORTED, "its column %s is not the table's",
                             footer->leaves[i]->name);
    }
    map_put(&opener->kept, opener->matches, arena_copy(&opener->kept, footer->encoded_schema), *matches);
    return STATUS_OK;
}

/* Where a row stores no lineage, it inherits its file's (spec, "Row Lineage"). */
static const struct numbering *inherited_lineage(struct arena *arena, const struct planned_file *file)
{
    struct numbering *numberings = ARENA_ARRAY(arena, struct numbering, 2);

    numberings[NUMBERING_ROW_ID - 1] = (struct numbering){file->first_row_id.value, 1};
    numberings[NUMBERING_SEQUENCE_NUMBER - 1] = (struct numbering){file->sequence_number, 0};
    return numberings;
}

static enum status open_file(struct opener *opener, struct arena *scratch, struct error *err)
{
    struct opening *opening = opener->opening;
    const struct planned_file *file = &opening->input->files[opener->index];
    const char *path = opening->files[opener->index].path;
    struct parquet_source *source = &opening->sources[opener->index];
    const struct column_match *matches;
    struct parquet_footer footer;

    TRY(read_footer(opener, scratch, path, &footer, err));
    if (footer.row_count != file->record_count)
        return error_set(err, STATUS_CORRUPT, "it has %lld rows, and its manifest says %lld",
                         (long long)footer.row_count, (long long)file->record_count);
    size_t chunks_bytes =
        footer.row_group_count * opening->layout->column_count * sizeof(struct parquet_chunk);

    if (atomic_fetch_sub(&opening->room_for_footers, (int64_t)chunks_bytes) < (int64_t)chunks_bytes)
        return error_set(err, STATUS_UNSUPPORTED,
                         "with it the column chunks are too many for the memory at hand");
    TRY(find_matches(opener, &footer, &matches, err));
    TRY(parquet_source_init(&opener->kept, source, path, &footer, opening->layout, matches, err));
    if (opener->content.size > 0 &&
        atomic_fetch_sub(&opening->room_for_content, footer.pages_end) >= footer.pages_end)
        source->content = arena_copy(&opener->kept, bytes_of(opener->content.data, (size_t)footer.pages_end));
    if (file->first_row_id.present)
        source->numberings = inherited_lineage(&opener->kept, file);
    return STATUS_OK;
}

static enum status open_share(void *context, size_t index, struct error *err)
{
    struct opening *opening = context;
    struct opener *opener = &opening->openers[index];
    size_t count = opening->input->count, end = count * (index + 1) / opening->opener_count;

    opener->matches = map_in(&opener->kept);
    for (opener->index = count * index / opening->opener_count; opener->index < end; opener->index++) {
        struct arena scratch = {0};

        TRY(cancel_check(opening->input->cancel, err));
        enum status status = open_file(opener, &scratch, err);

        arena_release(&scratch);
        TRY(status);
    }
    return STATUS_OK;
}

static void release_opener(void *object)
{
    struct opener *opener = object;

    buffer_free(&opener->content);
    arena_release(&opener->kept);
}

static enum status fetch(struct arena *arena, struct scan_input *input, struct transfer *files,
                         const char **culprit, struct error *err)
{
    const struct storage *storage = input->table->storage;
    bool remote = false;
    size_t failed = 0;

    for (size_t i = 0; i < input->count; i++)
        remote |= storage_is_remote(input->files[i].path);
    for (size_t i = 0; i < input->count; i++)
        files[i] = (struct transfer){input->files[i].path, remote ? scan_fetched_path(input, i) : NULL,
                                     input->files[i].size_bytes};
    enum status status;

    if (remote)
        status = storage_fetch(storage, files, input->count, &failed, err);
    else
        status = storage_locate(storage, arena, files, input->count, &failed, err);
    input->fetched = remote && status == STATUS_OK;
    *culprit = status == STATUS_OK ? NULL : input->files[failed].path;
    return status;
}

enum status splice_inputs_open(const struct rewrite *rewrite, struct arena *arena, struct scan_input *input,
                               struct splice_inputs *inputs, struct error *err)
{
    const struct engine_options *options = &rewrite->engine->options;
    struct transfer *files = ARENA_ARRAY(arena, struct transfer, input->count);
    size_t threads = CLAMP(input->count / FILES_PER_THREAD, 1, (size_t)options->threads), failed = 0;
    struct opening opening = {.layout = &rewrite->layout,
                              .input = input,
                              .files = files,
                              .sources = ARENA_ARRAY(arena, struct parquet_source, input->count),
                              .openers = ARENA_ARRAY(arena, struct opener, threads),
                              .opener_count = threads,
                              .room_for_content = options->memory_bytes / MEMORY_PARTS,
                              .room_for_footers = options->memory_bytes / MEMORY_PARTS};

    *inputs = (struct splice_inputs){.sources = opening.sources};
    TRY(fetch(arena, input, files, &inputs->culprit, err));
    for (size_t i = 0; i < threads; i++) {
        opening.openers[i].opening = &opening;
        arena_defer(arena, release_opener, &opening.openers[i]);
    }
    if (parallel_run(threads, threads, open_share, &opening, &failed, err) != STATUS_OK) {
        inputs->culprit = input->files[opening.openers[failed].index].path;
        return err->status;
    }
    for (const struct parquet_source *source = inputs->sources; source < inputs->sources + input->count;
         source++) {
        for (size_t i = 0; i < source->group_count; i++)
            *ARENA_PUSH(arena, inputs->groups, inputs->group_count) = &source->groups[i];
    }
    return STATUS_OK;
}
