/* How a table, and one version of it, are named in any catalog. */
#pragma once

#include "base/arena.h"
#include "base/log.h"

#define NAMESPACE_SEPARATOR '\x1f'

struct table_name {
    const char *namespace; /* levels joined by NAMESPACE_SEPARATOR */
    const char *table;
};

/* A version stands for one metadata file of a table. It may be stored, and is never NO_VERSION. */
#define NO_VERSION UINT64_C(0)
uint64_t catalog_version_of(const char *metadata_location);

/* For LOG_SCOPE. `job` may be NULL. */
static inline struct log_scope table_log_scope(const char *catalog, struct table_name name, const char *job)
{
    return (struct log_scope){catalog, name.namespace, name.table, job};
}

/* "sales.orders", for people. */
const char *table_name_text(struct arena *arena, struct table_name name);
