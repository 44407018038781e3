/* Data files that lie in a scratch folder, and their manifest entries. */
#pragma once

#include "formats/iceberg/manifest.h"

struct staged_files {
    struct arena *arena; /* of the entries */
    const char *folder;
    const char *name; /* begins each file's name in the table, and is used for nothing else */
    struct data_file *items;
    size_t count;
};
