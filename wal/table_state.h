/* What a batch records of the version of the table that its rows were checked against. */
#pragma once

#include <stdint.h>

struct table_state {
    int64_t snapshot_ms; /* the time of its current snapshot, by the writer's clock; 0 if it had none */
    int64_t snapshot_id;
    int64_t root_id;         /* NO_SNAPSHOT where its history did not reach so far */
    int64_t sequence_number; /* the table's last */
    int64_t updated_ms;
    int64_t checked_ms; /* when the catalog was last asked, and still had this version */
};
