/* An engine reports that it has begun a MERGE, UPDATE or DELETE. */
#pragma once

#include "tables/registry.h"

/* Automatic compactions then wait for its commit; see writer_wait.h. A restart forgets it. */
void runtime_note_statement_start(struct runtime *runtime);
