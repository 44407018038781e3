/* What a table's owner should mend: its bad and unknown properties, and the files that are left alone. */
#pragma once

#include "evaluator/configured_table.h"

/* A JSON array, as a table's report has it; NULL where there is no problem. */
const char *problems_text(struct arena *arena, const struct configured_table *configured);

/* The property's message, and which jobs it stops. */
const char *problem_explain(struct arena *arena, const struct property_problem *problem) NEVER_NULL;
