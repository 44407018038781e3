#include "engine/rewrite/rewrite.h"

#include "base/reserve.h"

enum status engine_start_duck(struct engine *engine, struct error *err)
{
    const struct engine_options *options = &engine->options;
    struct duck_options duck = {.folder = options->folder,
                                .memory_bytes = (int64_t)duckdb_bytes(options),
                                .spill_bytes = options->spill_bytes,
                                .threads = options->threads,
                                .cancel = options->cancel};

    if (engine->duck)
        return STATUS_OK;
    return duck_open(&duck, &engine->duck, err);
}

enum status rewrite_check_scratch(const struct rewrite *rewrite, double bytes, struct error *err)
{
    if (bytes <= (double)rewrite->engine->options.spill_bytes)
        return reserve_check_rewrite((int64_t)bytes, (int64_t)bytes, err);
    return error_set(
        err, STATUS_OVERLOADED,
        "the rewrite needs about %.0f MB of scratch space; raise scratch-limit, or lower workers",
        bytes / MIB);
}
