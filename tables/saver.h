/* Writes the runtimes' records to state.db in batches, on a thread of its own.
 *
 * A changed runtime is on one of two lists, which retains it until its row is written:
 *
 * - `unsaved_marks` has the tables whose mark an event waits for, and the dropped ones. Every batch takes all
 *   of them, and a waiter starts a batch at once.
 * - `unsaved` has the rest. They gather for 100 ms, and a batch takes up to 500. A crash loses these changes;
 *   the table's mark, the next listing or the sweep then leads to a new evaluation.
 *
 * The registry's lock guards the lists. A batch is copied under it and written without it, so a runtime that
 * changes meanwhile is simply listed again. A batch that fails is listed again too, and is retried after a
 * second. Closing the registry writes what is left. */
#pragma once

#include "base/list.h"
#include "tables/registry.h"

struct save_waiter {
    struct link link;
    /* Called once, on the saver's thread and with no lock held. `failure` is NULL if all went well. */
    void (*saved)(struct save_waiter *waiter, const struct error *failure);
};

/* Calls the waiter once every mark that is set now is in state.db. */
void registry_when_saved(struct registry *registry, struct save_waiter *waiter);
