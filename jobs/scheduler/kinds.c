#include "jobs/scheduler/kinds.h"

#include "base/text.h"
#include "jobs/compaction/compact.h"
#include "jobs/flush/flush.h"
#include "jobs/housekeeping/housekeeping.h"
#include "tables/housekeeping_locks.h"

const struct job_kind *kinds_find(const char *type)
{
    static const struct job_kind *const kinds[] = {&compact_kind, &flush_kind, &manifests_kind, &expire_kind,
                                                   &orphans_kind};

    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (text_equal(kinds[i]->type, type))
            return kinds[i];
    }
    return &compact_kind;
}

struct job *kinds_take_due_housekeeping(const struct job_context *context)
{
    struct arena arena = {0};
    enum housekeeping_type type;
    struct runtime *table = housekeeping_lock_due(context->registry, &arena, &type);
    struct job *job = NULL;

    if (table)
        job = housekeeping_new_automatic(context, kinds_find(housekeeping_type_names[type]), table);
    arena_release(&arena);
    return job;
}
