/* Snapshots that are being read, which expiry keeps. Pins are by a table's UUID, and in memory only. Any
 * thread may call, and nothing here waits on I/O. A NULL UUID pins nothing. */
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

/* A snapshot may expire between its load and its pin. A reader that cannot bear that holds a PIN_LOADING from
 * before the load until it has pinned what it found. */

/* Lasts as long as the arena. */
void pins_add(struct registry *registry, struct arena *arena, const char *uuid, int64_t snapshot_id,
              enum pin_reach reach);

/* Pins one snapshot until that time at least, for a reader that will not say when it is done. */
void pins_add_until(struct registry *registry, const char *uuid, int64_t snapshot_id, int64_t until_ms);

/* Copies of the table's pins. */
struct pin *pins_list(struct registry *registry, struct arena *arena, const char *uuid, size_t *count);

/* Clears the flag of each of the table's snapshots that is pinned. */
void pins_spare(struct registry *registry, const struct table *table, bool *doomed);

/* For the registry. */
struct pins *pins_new(void) NEVER_NULL;
void pins_free(struct pins *pins);
