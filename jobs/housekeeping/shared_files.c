#include "jobs/housekeeping/shared_files.h"

enum {
    MAX_ROUNDS = 3
};

struct splitting {
    const struct shared_files_check *check;
    struct sharers *sharers;
    struct deletion_candidates *unshared, *shared;
};

static enum status find_sharers(void *sharers, const struct listed_file *file, struct error *err)
{
    (void)err;
    sharers_add_file(sharers, file->uri);
    return STATUS_OK;
}

static enum status keep_shared(void *context, struct deletion_candidates *candidates, struct error *err)
{
    const struct splitting *splitting = context;

    return sharers_visit_files(splitting->sharers, splitting->check->cancel, candidates_keep_visited,
                               candidates, err);
}

static enum status add_unshared(void *context, const struct listed_file *file, struct error *err)
{
    return candidates_add(((const struct splitting *)context)->unshared, file, err);
}

static enum status add_shared(void *context, const struct listed_file *file, struct error *err)
{
    return candidates_add(((const struct splitting *)context)->shared, file, err);
}

static enum status split(struct splitting *splitting, struct arena *arena, struct deletion_candidates *files,
                         struct error *err)
{
    const struct shared_files_check *check = splitting->check;

    splitting->unshared = files;
    splitting->shared = candidates_like(arena, files);
    splitting->sharers = sharers_in(arena, check->registry, &check->owner);
    if (candidates_count(files) == 0)
        return STATUS_OK;
    TRY(sharing_catch_up(check->registry, &check->owner, check->depth, check->cancel, err));
    TRY(candidates_each(files, find_sharers, splitting->sharers, err));
    if (sharers_count(splitting->sharers) == 0)
        return STATUS_OK;
    splitting->unshared = candidates_like(arena, files);
    return candidates_split(files, keep_shared, add_unshared, add_shared, splitting, err);
}

enum status shared_files_take_out(const struct shared_files_check *check, struct arena *arena,
                                  struct deletion_candidates **files, struct deletion_candidates *shared,
                                  struct error *err)
{
    struct splitting splitting = {.check = check};
    enum status status = STATUS_CONFLICT;

    /* A conflict means that another table may have been renamed, which the next catching up shows. */
    for (int round = 0; round < MAX_ROUNDS && status == STATUS_CONFLICT; round++)
        status = split(&splitting, arena, *files, err);
    if (status == STATUS_CONFLICT)
        err->status = status = STATUS_UNAVAILABLE;
    TRY(status);
    *files = splitting.unshared;
    return candidates_each(splitting.shared, candidates_add_listed, shared, err);
}
