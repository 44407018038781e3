/* Lets a job's downloads and uploads run while it computes. The job first says which remote files it will
 * fetch, in order, and then works through the queue's storage. There a fetch finds its files downloaded or on
 * their way, and a publish returns before its upload is done. Local files pass straight through.
 *
 * States of a download:
 * - Expected: it has not begun. Downloads begin in order while they fit in the window, and at once when the
 *   job asks for them.
 * - Running, on one of up to 64 threads.
 * - Done: the file or its error waits for the job. A file that is expected several times is downloaded once,
 *   and linked for each use but the last.
 *
 * An upload takes its file over at once, and runs on one of up to 8 threads. A publish waits while more than
 * the window is still to be uploaded. The first upload that fails makes every later publish fail, and the
 * finish too.
 *
 * The window is an eighth of the job's scratch space and at most 1 GB, in each direction.
 *
 * One thread at a time may call. The mutex guards only what the transfer threads report: the outcome of each
 * download, and the count, bytes and first failure of the uploads. It is never held during a transfer. */
#pragma once

#include "storage/storage.h"

struct transfer_queue;

/* Borrows its arguments. `folder` is an existing scratch folder, which the caller empties after the close.
 * `max_bytes` is the job's scratch space, and a fetch of more is STATUS_OVERLOADED. */
struct transfer_queue *transfer_queue_new(const struct storage *storage, const char *folder,
                                          int64_t max_bytes, struct cancel *cancel) NEVER_NULL;

/* Announces a fetch. All calls come before the first use of the storage. */
void transfer_queue_expect(struct transfer_queue *queue, const char *uri, int64_t bytes);

const struct storage *transfer_queue_storage(struct transfer_queue *queue) NEVER_NULL;

/* Waits for the uploads. Nothing that was published may be committed unless this succeeds. */
enum status transfer_queue_finish(struct transfer_queue *queue, struct error *err) MUST_CHECK;

/* Breaks off what still runs, and returns once it has ended. */
void transfer_queue_close(struct transfer_queue *queue);
