/* A refresh loads one table, evaluates it, and stores the outcome in its runtime. The catalog is the
 * authority: an event only says when to look.
 *
 * - A table has one refresh at a time. Events that arrive during it get one more, after a cooldown of twice
 *   the time that it took, and at most 5 s.
 * - A refresh asks the catalog for the metadata location. It reads the file only if that has changed, the
 *   configuration has, or a time trigger is due.
 * - An event may arrive before its commit is visible. If the refresh does not find what was announced, it
 *   looks again after 0.1, 0.4, 1.5, 5 and 15 s.
 * - A refresh that fails is repeated after a second, and then after twice as long each time, up to 5 minutes.
 * - While a bucket has many unanswered calls, its tables' refreshes wait on a timer instead of a thread. One
 *   goes ahead now and then, as a probe.
 *
 * The registry's lock is held to copy the record at the start and to apply the outcome at the end. runtime.h
 * has the states. */
#pragma once

#include "tables/registry.h"

enum refresh_depth {
    REFRESH_IF_CHANGED, /* reads no file while the catalog has the same version */
    REFRESH_IMPORTS,    /* likewise, once all its snapshots have been examined for imports */
    REFRESH_LOAD,
    REFRESH_RESCAN, /* trusts no cached evaluation or summary */
};

/* Waits for a refresh that is running, and then runs one on this thread. A table that turns out to be blocked
 * is a success; one that is gone is STATUS_NOT_FOUND, and is forgotten. */
enum status runtime_refresh(struct runtime *runtime, enum refresh_depth depth, struct error *err) MUST_CHECK;
