#include "jobs/scheduler/entry.h"

#include <stdlib.h>

struct job_entry *entry_new(struct job *job)
{
    struct job_entry *entry = memory_zeroed(sizeof *entry);

    entry->job = job;
    entry->id = job->row.id;
    entry->catalog = job->row.catalog;
    entry->name = job->row.name;
    return entry;
}

void entry_free(struct job_entry *entry)
{
    job_free(entry->job);
    free(entry->stall);
    free(entry);
}

void entry_set_stall(struct job_entry *entry, const char *stall)
{
    struct job *job = entry->job;

    if (!stall && !entry->stall)
        return;
    memory_replace_text(&entry->stall, stall);
    if (job->kind->show_stall)
        job->kind->show_stall(job, stall);
}
