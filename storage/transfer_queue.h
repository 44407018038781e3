/* Lets a job's downloads and uploads run while it computes. The job says which remote files it will fetch, in
 * order, and works through the transfer queue's storage: there a fetch finds its files downloaded or on their
 * way, and a publish returns before its upload is done. A file that is expected several times is downloaded
 * once. Local files pass straight through. One thread at a time. */
#pragma once

#include "storage/storage.h"

struct transfer_queue;

/* Borrows its arguments. `folder` is an existing scratch folder, which the caller empties after the close. A
 * fetch of more than `max_bytes` is STATUS_OVERLOADED. Beside it, up to an eighth of that waits in the
 * folder in each direction. */
struct transfer_queue *transfer_queue_new(const struct storage *storage, const char *folder,
                                          int64_t max_bytes, struct cancel *cancel) NEVER_NULL;

/* All of these come before the first use of the storage. */
void transfer_queue_expect(struct transfer_queue *queue, const char *uri, int64_t bytes);

const struct storage *transfer_queue_storage(struct transfer_queue *queue) NEVER_NULL;

/* Waits for the uploads. Nothing that was published may be committed unless this succeeds. */
enum status transfer_queue_finish(struct transfer_queue *queue, struct error *err) MUST_CHECK;

/* Breaks off what still runs, and returns once it has ended. */
void transfer_queue_close(struct transfer_queue *queue);
