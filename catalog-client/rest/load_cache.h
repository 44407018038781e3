/* What the last load of each table said for later requests. Bounded: the least recently used are forgotten,
 * which costs a full reply and a refused request at most. Any thread may call. */
#pragma once

#include "base/arena.h"

struct memo {
    uint64_t version;  /* that the ETag stands for */
    const char *etag;  /* or NULL */
    const char *token; /* for requests about this table, or NULL */
};

struct memos;

struct memos *memos_new(void) NEVER_NULL;
void memos_free(struct memos *memos);

/* A copy, which is zero for a table that has none. */
struct memo memos_get(struct memos *memos, struct arena *arena, const char *url);
void memos_put(struct memos *memos, const char *url, struct memo memo);

/* That the catalog would not vend credentials for the table. It is remembered for some minutes. */
void memos_note_vending_refused(struct memos *memos, const char *url);
bool memos_vending_was_refused(struct memos *memos, const char *url);
