/* What the files of a post share. Each calls only those that are listed above it. */
#pragma once

#include "ingest/post.h"

/* A step ends with one of these three. */

static inline enum status post_continue_at(struct post *post, enum post_next next, post_step *step)
{
    post->next = next;
    post->step = step;
    return STATUS_OK;
}

/* `start` sees to it that post->resume is called. `step` then runs on that thread, so it must be quick. */
static inline enum status post_wait_for(struct post *post, void (*start)(struct post *post), post_step *step)
{
    post->start_wait = start;
    return post_continue_at(post, POST_WAIT, step);
}

static inline enum status post_refuse(struct post *post, enum post_refusal refusal, const struct error *err)
{
    post->refusal = refusal;
    return err->status;
}

/* post_rows.c. Both take time in proportion to the body. */

/* Adds a table for each value of the pattern's field. */
enum status post_find_tables(struct post *post, struct error *err) MUST_CHECK;

/* Makes the append's parts. Every table must have its metadata. */
enum status post_encode(struct post *post, struct error *err) MUST_CHECK;

/* post_append.c */

/* If the log has seen the post's key and body, this sets *is_retry, and the post is done. */
enum status post_recall(struct post *post, bool *is_retry, struct error *err) MUST_CHECK;

/* Encodes the rows and hands them to the log. If it fails, nothing has been appended. */
post_step post_append;

/* post_metadata.c */

/* Gets each table its metadata, and goes on to post_append(). */
post_step post_find_metadata;
