/* The part of a refresh that runs without the registry's lock: loading the table and evaluating it. It sees
 * no runtime, only the copies that refresh.c has made. */
#pragma once

#include "tables/refresh.h"
#include "tables/runtime.h"

struct refresh {
    struct arena arena;
    const struct catalog_view *view;
    struct table_name name;
    enum refresh_depth depth;
    enum awaited awaited;
    int64_t awaited_value;
    int64_t cause_us;
    bool jobs_stopped;      /* by a pause, a window or observing */
    bool completes_imports; /* see sharing.h */
    bool may_use_committed;
    struct committed_metadata *committed; /* or NULL */

    struct table_record record; /* first as it was, and then as it is to be */

    /* The outcome. */
    bool loaded;  /* the record has a new evaluation */
    bool changed; /* the table has another version than the record had */
    bool found_awaited;
    bool is_other_table; /* the name now belongs to a table with another UUID */
};

/* A table that cannot be understood is blocked in the record, which is a success. */
enum status refresh_load(struct refresh *refresh, struct error *err) MUST_CHECK;
