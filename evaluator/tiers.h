/* Which of one partition's undersized files to merge, and when. Pure.
 *
 * Merging every fragment at each trigger would rewrite the growing output again and again. So files merge
 * with others of like size, and a byte is rewritten a logarithmic number of times.
 *
 * - A tier is a window that slides over the sizes, at most 8 times as large at its top as at its bottom.
 *   Fixed borders would part files that are alike. Files under 4 KiB count as 4 KiB.
 * - A full tier takes all smaller files along, since they cost little.
 * - The interval trigger takes a file only if it is at most a quarter bigger than the smaller ones together.
 *   The slack lets two files of nearly one size merge.
 * - The full interval needs two undersized files, so a partition that is already compact is never rewritten
 *   for its age.
 * - Should an automatic merge not lower the number of undersized files, its job fails and the table backs
 *   off. */
#pragma once

#include "base/arena.h"
#include "evaluator/delete_debt.h"
#include "evaluator/reason.h"
#include "evaluator/settings.h"

struct small_file {
    int64_t size_bytes;
    int64_t committed_ms;
    size_t index; /* for the caller */
};

struct partition_files {
    struct small_file *files; /* all that are undersized */
    size_t count;
    double squared_error; /* the sum over them of (settings_min_bytes() - size) squared */
    int64_t last_commit_ms;
    struct delete_debt debt;
};

struct choice {
    enum reason reason;
    size_t count;        /* how many of the smallest files a trigger takes, even if it has to wait */
    int64_t bytes;       /* of those */
    size_t fullest_tier; /* the most fragments of like size, and the equality-delete files */
    int64_t oldest_ms;   /* of all the files; NEVER if there is none */
    int64_t due_ms;      /* when time alone can change the choice, or NEVER */
};

/* Sorts the files by size. */
struct choice tiers_choose(const struct settings *settings, struct partition_files *partition,
                           int64_t now_ms);

/* The reason for people, with its numbers. `where` ends the first clause, as in " in day=2026-03-04". */
const char *tiers_explain(struct arena *arena, const struct settings *settings,
                          const struct partition_files *partition, const struct choice *choice,
                          const char *where);

/* Files that a merge removes on balance, for each byte that it rewrites. */
double tiers_benefit(const struct settings *settings, size_t count, int64_t bytes,
                     const struct delete_debt *debt);
