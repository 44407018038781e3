/* Runtimes reach state.db in batches, on a thread of their own. */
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
