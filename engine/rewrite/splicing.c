/* Divides a group's rows among spliced files of the target size. How many bytes a row takes shows only when
 * it has been written. So a file that is still too small is given more rows, and one that is too large is
 * begun again. */
#include "engine/rewrite/splice_inputs.h"
#include "engine/scan/input_encodings.h"

#include <math.h>

/* A row among the inputs' row groups. */
struct position {
    size_t group;
    int64_t row;
};

struct file_draft {
    struct arena *arena;
    const struct splice_inputs *inputs;
    struct splice splice;
    struct position end; /* of the rows in the file so far */
    int64_t row_count;
    double input_bytes; /* of those rows */
};

static double row_bytes(const struct source_group *group)
{
    return (double)MAX(group->stored_bytes, 1) / (double)group->row_count;
}

static bool rest_fits(const struct file_draft *draft, double room)
{
    for (struct position at = draft->end; at.group < draft->inputs->group_count && room >= 0;
         at = (struct position){at.group + 1, 0}) {
        const struct source_group *group = draft->inputs->groups[at.group];

        room -= (double)(group->row_count - at.row) * row_bytes(group);
    }
    return room >= 0;
}

/* Adds rows for about `wanted` of the inputs' bytes, and one at least. An input's row group is split only if
 * the rows before it have fewer bytes than `needed`. */
static enum status add_rows(struct file_draft *draft, double needed, double wanted, double size_ratio,
                            struct error *err)
{
    struct parquet_slice *slices = NULL;
    struct position *end = &draft->end;
    size_t count = 0;
    double bytes = 0;

    for (bool whole = true; whole && end->group < draft->inputs->group_count;) {
        const struct source_group *group = draft->inputs->groups[end->group];
        double left = (double)(group->row_count - end->row), room = (wanted - bytes) / row_bytes(group);

        whole = left <= MAX(room, 1);
        bool splits_needlessly = !whole && bytes >= needed;

        if (count > 0 && (room < 1 || splits_needlessly))
            break;
        int64_t rows = (int64_t)CLAMP(room, 1, left);

        *ARENA_PUSH(draft->arena, slices, count) = (struct parquet_slice){group, end->row, end->row + rows};
        *end = whole ? (struct position){end->group + 1, 0} : (struct position){end->group, end->row + rows};
        bytes += (double)rows * row_bytes(group);
        draft->row_count += rows;
    }
    draft->input_bytes += bytes;
    return parquet_splice(&draft->splice, slices, count, size_ratio, err);
}

static enum status fill(struct file_draft *draft, const struct settings *settings, double *size_ratio,
                        struct error *err)
{
    struct parquet_writer *writer = draft->splice.writer;
    double min_size = (double)settings_min_bytes(settings), size = 0;

    while (draft->end.group < draft->inputs->group_count) {
        bool last = rest_fits(draft, (max_file_bytes(settings) - size) / *size_ratio);
        double before = draft->input_bytes, start = size;

        if (!last && size >= min_size && size > 0)
            break;
        double needed = ((min_size + aimed_file_bytes(settings)) / 2 - size) / *size_ratio;
        double wanted = last ? INFINITY : (aimed_file_bytes(settings) - size) / *size_ratio;

        TRY(add_rows(draft, needed, wanted, *size_ratio, err));
        size = (double)parquet_writer_finished_size(writer);
        /* A small remainder is mostly footer, and says little of the next file. */
        if (!last || size >= min_size)
            *size_ratio = (size - start) / (draft->input_bytes - before);
    }
    return parquet_writer_finish(writer, err);
}

/* Moves *first on, unless the file is too large and may be tried again. */
static enum status write_file(struct rewrite *rewrite, struct file_draft *draft, bool may_retry,
                              struct position *first, struct error *err)
{
    const struct settings *settings = &rewrite->task->configured->settings;
    double *size_ratio = &rewrite->engine->splice_size_ratio;

    TRY(output_file_open(rewrite, draft->arena, &draft->splice, err));
    TRY(fill(draft, settings, size_ratio, err));
    double size = (double)draft->splice.writer->size;

    if (size > max_file_bytes(settings) && may_retry && draft->row_count > 1) {
        *size_ratio = size / draft->input_bytes;
        return STATUS_OK;
    }
    *first = draft->end;
    return output_file_publish(rewrite, draft->splice.writer, CONTENT_DATA, draft->row_count, err);
}

static enum status write_files(struct rewrite *rewrite, const struct scan_input *input,
                               struct splice_inputs *inputs, struct error *err)
{
    struct position first = {0};

    for (int tries = 1; first.group < inputs->group_count; tries++) {
        struct arena arena = {0};
        struct file_draft draft = {.arena = &arena, .inputs = inputs, .end = first};
        size_t published = rewrite->published;
        enum status status = write_file(rewrite, &draft, tries < MAX_SIZING_TRIES, &first, err);

        arena_release(&arena);
        if (draft.splice.culprit)
            inputs->culprit = input->files[draft.splice.culprit - inputs->sources].path;
        TRY(status);
        if (rewrite->published > published)
            tries = 0;
    }
    return STATUS_OK;
}

enum status output_spliced(struct rewrite *rewrite, struct scan_input *input, struct error *err)
{
    struct arena arena = {0};
    struct splice_inputs inputs;
    enum status status = splice_inputs_open(rewrite, &arena, input, &inputs, err);

    if (status == STATUS_OK) {
        input_encodings_allow_groups(inputs.groups, inputs.group_count, &rewrite->layout);
        status = write_files(rewrite, input, &inputs, err);
    }
    arena_release(&arena);
    if (status == STATUS_OK || !inputs.culprit)
        return status;
    if (status == STATUS_CORRUPT || status == STATUS_NOT_FOUND)
        return scan_blame(rewrite->scan, inputs.culprit, err);
    if (status == STATUS_UNAVAILABLE)
        return error_wrap(err, "file %s", inputs.culprit);
    if (status != STATUS_UNSUPPORTED)
        return status;
    /* DuckDB starts over. What has been published so far is in no commit, and is deleted with the job's other
     * uncommitted files. */
    *rewrite->result = (struct rewrite_result){
        .obstacle = arena_printf(rewrite->arena, "file %s: %s", inputs.culprit, err->message)};
    return STATUS_OK;
}
