/* Dealing a group's rows out to spliced files of the target size. How many bytes a row takes shows only when
 * it has been written: so a file that is still too small is given more, and one that is too large is begun
 * again. */
#include "engine/rewrite/splice_inputs.h"
#include "engine/scan/input_encodings.h"

#include <math.h>

/* A row among the inputs' row groups. */
struct position {
    size_t group;
    int64_t row;
};

struct filling {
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

static bool rest_fits(const struct filling *filling, double room)
{
    for (struct position at = filling->end; at.group < filling->inputs->group_count && room >= 0;
         at = (struct position){at.group + 1, 0}) {
        const struct source_group *group = filling->inputs->groups[at.group];

        room -= (double)(group->row_count - at.row) * row_bytes(group);
    }
    return room >= 0;
}

/* Adds rows for about `wanted` of the inputs' bytes, and one at least. A row group is cut only if less than
 * `needed` comes before it. */
static enum status add_rows(struct filling *filling, double needed, double wanted, double growth,
                            struct error *err)
{
    struct parquet_slice *slices = NULL;
    struct position *end = &filling->end;
    size_t count = 0;
    double bytes = 0;

    for (bool whole = true; whole && end->group < filling->inputs->group_count;) {
        const struct source_group *group = filling->inputs->groups[end->group];
        double left = (double)(group->row_count - end->row), room = (wanted - bytes) / row_bytes(group);

        whole = left <= MAX(room, 1);
        if (count > 0 && (room < 1 || (!whole && bytes >= needed)))
            break;
        int64_t rows = (int64_t)CLAMP(room, 1, left);

        *ARENA_PUSH(filling->arena, slices, count) = (struct parquet_slice){group, end->row, end->row + rows};
        *end = whole ? (struct position){end->group + 1, 0} : (struct position){end->group, end->row + rows};
        bytes += (double)rows * row_bytes(group);
        filling->row_count += rows;
    }
    filling->input_bytes += bytes;
    return parquet_splice(&filling->splice, slices, count, growth, err);
}

static enum status fill(struct filling *filling, const struct settings *settings, double *growth,
                        struct error *err)
{
    struct parquet_writer *writer = filling->splice.writer;
    double least = (double)settings_min_bytes(settings), size = 0;

    while (filling->end.group < filling->inputs->group_count) {
        bool last = rest_fits(filling, (max_bytes(settings) - size) / *growth);
        double before = filling->input_bytes, start = size;

        if (!last && size >= least && size > 0)
            break;
        TRY(add_rows(filling, ((least + aimed_bytes(settings)) / 2 - size) / *growth,
                     last ? INFINITY : (aimed_bytes(settings) - size) / *growth, *growth, err));
        size = (double)parquet_writer_finished_size(writer);
        /* A small remainder is mostly footer, and says little of the next file. */
        if (!last || size >= least)
            *growth = (size - start) / (filling->input_bytes - before);
    }
    return parquet_writer_finish(writer, err);
}

/* Moves *first on, unless the file is too large and may be tried again. */
static enum status write_file(struct rewrite *rewrite, struct filling *filling, bool may_retry,
                              struct position *first, struct error *err)
{
    const struct settings *settings = &rewrite->task->configured->settings;
    double *growth = &rewrite->engine->splice_growth;

    TRY(product_open(rewrite, filling->arena, &filling->splice, err));
    TRY(fill(filling, settings, growth, err));
    double size = (double)filling->splice.writer->size;

    if (size > max_bytes(settings) && may_retry && filling->row_count > 1) {
        *growth = size / filling->input_bytes;
        return STATUS_OK;
    }
    *first = filling->end;
    return product_publish(rewrite, filling->splice.writer, CONTENT_DATA, filling->row_count, err);
}

static enum status write_files(struct rewrite *rewrite, const struct scan_input *input,
                               struct splice_inputs *inputs, struct error *err)
{
    struct position first = {0};

    for (int tries = 1; first.group < inputs->group_count; tries++) {
        struct arena arena = {0};
        struct filling filling = {.arena = &arena, .inputs = inputs, .end = first};
        size_t published = rewrite->published;
        enum status status = write_file(rewrite, &filling, tries < MAX_SIZING_TRIES, &first, err);

        arena_release(&arena);
        if (filling.splice.culprit)
            inputs->culprit = input->files[filling.splice.culprit - inputs->sources].path;
        TRY(status);
        tries = rewrite->published > published ? 0 : tries;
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
    if (status != STATUS_UNSUPPORTED)
        return status == STATUS_UNAVAILABLE ? error_wrap(err, "file %s", inputs.culprit) : status;
    /* What has been published is in no commit, and goes with the job's other loose files. */
    *rewrite->result = (struct rewrite_result){
        .obstacle = arena_printf(rewrite->arena, "file %s: %s", inputs.culprit, err->message)};
    return STATUS_OK;
}
