/* Pins are the snapshots that are in use, which expiry keeps. Any thread may call, and nothing here waits on
 * I/O. They are kept by the table's UUID, so they follow a rename. A NULL UUID pins nothing.
 *
 * - A query pins from before its load, so an expiry that has already committed waits for it before deleting.
 * - A job pins all history since its start, which its recovery needs.
 * - A fresh view's lease pins the view's parent.
 *
 * Pins are in memory only. After a restart, jobs and leases pin again before any worker runs.
 *
 * A pin lasts either as long as an arena or until a time. A timed pin that has ended is ignored, and is freed
 * when a later one is added. One mutex guards all pins, and no other of this folder's locks is taken under
 * it. */
#pragma once

#include "tables/registry.h"

enum pin_reach {
    PIN_ONE,
    PIN_ONWARD,  /* that snapshot and all later ones; with NO_SNAPSHOT, all */
    PIN_LOADING, /* whichever snapshot a load that is about to begin will find */
};

struct pin {
    enum pin_reach reach;
    int64_t snapshot_id;
    int64_t since_us; /* by the steady clock */
};

/* A snapshot may expire between its load and its pin. A reader that cannot risk that keeps a PIN_LOADING from
 * before the load until it has pinned what it found. */

/* Lasts as long as the arena. */
void pins_add(struct registry *registry, struct arena *arena, const char *uuid, int64_t snapshot_id,
              enum pin_reach reach);

/* Pins one snapshot until that time at least, for a reader that will not say when it is done. */
void pins_add_until(struct registry *registry, const char *uuid, int64_t snapshot_id, int64_t until_ms);

/* Copies of the table's pins. */
struct pin *pins_list(struct registry *registry, struct arena *arena, const char *uuid, size_t *count);

/* `expiring` has a flag for each of the table's snapshots. Clears those of the pinned ones. */
void pins_spare(struct registry *registry, const struct table *table, bool *expiring);

/* For the registry. */
struct pins *pins_new(void) NEVER_NULL;
void pins_free(struct pins *pins);
