#include "ingest/post_inner.h"

#include "base/budget.h"

/* For the columns that are built from the body, and for their encoded copy. */
enum {
    RESERVED_PER_BODY_BYTE = 3
};

static void release_memory(void *object)
{
    const struct post *post = object;

    budget_release(BUDGET_REQUESTS, post->reserved_bytes);
}

static enum status reserve_memory(struct post *post, struct error *err)
{
    int64_t bytes = MIN((int64_t)post->body.size * RESERVED_PER_BODY_BYTE, budget_share(BUDGET_REQUESTS) / 2);

    if (!budget_try_reserve(BUDGET_REQUESTS, bytes))
        return error_set(err, STATUS_OVERLOADED, "too many large requests are under way; try again shortly");
    post->reserved_bytes = bytes;
    arena_defer(post->arena, release_memory, post);
    return STATUS_OK;
}

enum status post_begin(struct post *post, struct error *err)
{
    TRY(reserve_memory(post, err));
    if (post->pattern.field) {
        bool is_retry;

        /* A routed post's key belongs to its pattern, so a retry is known before any table is looked up. */
        TRY(post_recall(post, &is_retry, err));
        if (is_retry)
            return STATUS_OK;
        TRY(post_find_tables(post, err));
    }
    return post_find_metadata(post, err);
}

enum status post_continue(struct post *post, struct error *err)
{
    return post->step(post, err);
}

void post_wait(struct post *post)
{
    post->start_wait(post);
}
