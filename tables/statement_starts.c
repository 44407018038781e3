#include "tables/statement_starts.h"

#include "base/clock.h"
#include "tables/runtime.h"

/* This takes no refresh: a job looks here when it starts, and before each commit. */
void runtime_note_statement_start(struct runtime *runtime)
{
    struct registry *registry = runtime->catalog->registry;

    pthread_mutex_lock(&registry->mutex);
    runtime->record.writer_wait.memory.statement_began_ms = clock_now_ms();
    pthread_mutex_unlock(&registry->mutex);
}
