/* The folders in which a table has files outside its own location, as a small set. A folder stands for all
 * that lies below it, so a set that would grow too large takes folders further up instead. It may therefore
 * cover more than the table uses, and never less. One thread at a time. */
#pragma once

#include "formats/iceberg/table.h"

enum {
    MAX_OUTSIDE_FOLDERS = 16
};

/* Zeroed but for the first two members, it is empty. */
struct outside_folders {
    struct arena *arena;
    const char *location; /* the table's */
    const char *keys[MAX_OUTSIDE_FOLDERS + 1];
    size_t count;
};

/* The one spelling of a file's folder. Local links are followed. The folders that Iceberg's object storage
 * layout makes from a hash are left out, so that tables which share one data path still differ. A key has no
 * line break, and no slash at its end. */
const char *folder_key_of_file(struct arena *arena, const char *uri);

/* Does nothing for a file inside the location. */
void outside_folders_add_file(struct outside_folders *set, const char *uri);

/* The set as text, which may be stored: each key, followed by a line break. NULL for an empty set. */
const char *outside_folders_text(const struct outside_folders *set);
void outside_folders_add_text(struct outside_folders *set, const char *text);
