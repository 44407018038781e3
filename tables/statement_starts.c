#include "tables/statement_starts.h"

#include "base/clock.h"
#include "tables/runtime.h"

/* No refresh is needed, since a job reads this time when it starts and before each commit. */
void runtime_note_statement_start(struct runtime *runtime)
{
    struct registry *registry = runtime->catalog->registry;

    registry_lock(registry);
    runtime->record.writer_wait.memory.statement_began_ms = clock_now_ms();
    registry_unlock(registry);
}
