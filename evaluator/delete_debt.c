#include "evaluator/delete_debt.h"

#include "base/clock.h"
#include "base/map.h"
#include "formats/iceberg/deletes.h"

#include <math.h>
#include <stdlib.h>

struct file_facts file_facts_of(const struct table *table, const struct manifest_entry *entry)
{
    const struct data_file *file = &entry->file;
    struct arena arena = {0};
    const struct delete_file *deletes =
        file->content == CONTENT_DATA ? NULL : delete_file_of(&arena, table, entry);
    const char *target = deletes ? deletes->target : storage_canonical(&arena, file->path);
    struct file_facts facts = {
        .path_hash = hash_bytes(bytes_of_text(file->path), 0),
        .target_hash = target ? hash_bytes(bytes_of_text(target), 0) | 1 : 0,
        .size_bytes = MIN(file->size_bytes, MAX_TARGET_BYTES),
        .record_count = file->record_count,
        .sequence_number = entry->sequence_number,
        .snapshot_id = entry->snapshot_id,
        .content = file->content,
        .global = deletes && deletes->global,
        .vector = file->content_offset.present,
    };

    arena_release(&arena);
    return facts;
}

void table_deletes_add(struct arena *arena, struct table_deletes *table, const struct file_facts *files,
                       size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (files[i].global)
            *ARENA_PUSH(arena, table->global, table->global_count) = &files[i];
        if (files[i].content == CONTENT_DATA)
            table->min_data_sequence = MIN(table->min_data_sequence, files[i].sequence_number);
    }
}

/* The deletes that apply to one data file. */
struct tally {
    struct file_facts *file;
    double deleted_rows;
    size_t own_delete_files;
    bool under_equality;
    bool has_misfiled_deletes;
};

struct judgement {
    struct arena arena;
    const struct table *table;
    int64_t until_ms; /* files that were committed later do not count */
    struct tally *tallies;
    size_t tally_count;
    struct map *by_target;
    size_t multi_target_files; /* position deletes that may be in several data files */
    bool has_bad_positions;    /* position deletes that are left alone, so that no vector can replace them */
    size_t position_files;     /* all that apply, and are not vectors */
    struct delete_debt debt;
};

static bool is_counted(const struct judgement *judgement, const struct file_facts *file)
{
    return judgement->until_ms == NEVER ||
           table_commit_time_ms(judgement->table, file->snapshot_id) <= judgement->until_ms;
}

static bool reaches(const struct file_facts *deletes, const struct file_facts *data)
{
    return delete_can_reach(deletes->content, deletes->sequence_number, data->sequence_number);
}

/* Shares `deleted_rows` among the data files that the delete file can apply to, in proportion to their rows.
 * Returns whether there is any such file. */
static bool spread(struct judgement *judgement, const struct file_facts *deletes, double deleted_rows)
{
    struct tally *end = judgement->tallies + judgement->tally_count;
    double rows = 0;
    bool any = false;

    for (struct tally *tally = judgement->tallies; tally < end; tally++) {
        if (reaches(deletes, tally->file)) {
            any = true;
            rows += (double)tally->file->record_count;
            tally->under_equality |= deletes->content == CONTENT_EQUALITY_DELETES;
        }
    }
    if (rows <= 0 || deleted_rows <= 0)
        return any;
    for (struct tally *tally = judgement->tallies; tally < end; tally++) {
        if (reaches(deletes, tally->file))
            tally->deleted_rows += deleted_rows * (double)tally->file->record_count / rows;
    }
    return any;
}

static struct tally *target_of(const struct judgement *judgement, const struct file_facts *deletes)
{
    return map_get(judgement->by_target, bytes_of(&deletes->target_hash, sizeof deletes->target_hash));
}

static void tally_delete_file(struct judgement *judgement, const struct table_deletes *table,
                              const struct file_facts *deletes)
{
    struct tally *target = deletes->target_hash ? target_of(judgement, deletes) : NULL;
    bool applies = target != NULL;

    if (!deletes->target_hash)
        applies = spread(judgement, deletes, (double)deletes->record_count);
    if (deletes->left_alone && applies) {
        judgement->has_bad_positions |= deletes->content == CONTENT_POSITION_DELETES;
        return;
    }
    if (target && reaches(deletes, target->file)) {
        target->deleted_rows += (double)deletes->record_count;
        target->own_delete_files++;
        target->has_misfiled_deletes |= deletes->misfiled;
    }
    if (applies && deletes->content == CONTENT_EQUALITY_DELETES)
        judgement->debt.equality_files++;
    if (applies && deletes->content == CONTENT_POSITION_DELETES) {
        judgement->position_files += !deletes->vector;
        judgement->multi_target_files += !deletes->target_hash;
    }
    /* A global delete file may apply in another partition, unless no data file of the table is older. */
    bool is_dangling = deletes->global ? table->min_data_sequence >= deletes->sequence_number : !applies;

    judgement->debt.dangling_files += is_dangling;
}

static void tally_all(struct judgement *judgement, const struct table_deletes *table,
                      struct file_facts *files, size_t count)
{
    judgement->tallies = ARENA_ARRAY(&judgement->arena, struct tally, count);
    judgement->by_target = map_in(&judgement->arena);
    for (struct file_facts *file = files; file < files + count; file++) {
        file->chosen = false;
        if (file->content != CONTENT_DATA)
            continue;
        judgement->tallies[judgement->tally_count].file = file;
        map_put(&judgement->arena, judgement->by_target,
                bytes_of(&file->target_hash, sizeof file->target_hash),
                &judgement->tallies[judgement->tally_count++]);
    }
    for (const struct file_facts *file = files; file < files + count; file++) {
        if (file->content != CONTENT_DATA && is_counted(judgement, file))
            tally_delete_file(judgement, table, file);
    }
    /* Nothing tells how many of another partition's global deletes are for rows of this one. */
    for (size_t i = 0; i < table->global_count; i++) {
        const struct file_facts *global = table->global[i];
        bool is_in_other_partition = (uintptr_t)global - (uintptr_t)files >= count * sizeof *files;

        if (is_in_other_partition && is_counted(judgement, global) && spread(judgement, global, 0))
            judgement->debt.equality_files++;
    }
}

static void choose(struct judgement *judgement, struct file_facts *file, enum reason reason)
{
    file->chosen = true;
    judgement->debt.bytes += file->size_bytes;
    if (judgement->debt.reason != REASON_DELETE_COUNT)
        judgement->debt.reason = reason;
}

static void choose_rewrites(struct judgement *judgement, const struct settings *settings, size_t fullest_tier,
                            enum debt_mode mode)
{
    struct delete_debt *debt = &judgement->debt;
    struct tally *end = judgement->tallies + judgement->tally_count;
    double bytes = 0;

    for (const struct tally *tally = judgement->tallies; tally < end; tally++)
        bytes += tally->under_equality ? (double)tally->file->size_bytes : 0;
    double enough =
        (double)settings->trigger_file_count * sqrt(MAX(bytes / (double)settings->target_bytes, 1));
    bool is_enough = mode == DEBT_ON_REQUEST || (double)(debt->equality_files + fullest_tier) >= enough;
    bool apply = debt->equality_files > 0 && is_enough;

    debt->removable_files += apply ? debt->equality_files : 0;
    for (struct tally *tally = judgement->tallies; tally < end; tally++) {
        double ratio = tally->deleted_rows / (double)MAX(tally->file->record_count, 1);

        if (tally->file->left_alone)
            continue;
        debt->worst_ratio = MAX(debt->worst_ratio, ratio);
        if ((apply && tally->under_equality) || tally->has_misfiled_deletes)
            choose(judgement, tally->file, REASON_DELETE_COUNT);
        else if (ratio > 0 && ratio >= settings->duplicate_ratio)
            choose(judgement, tally->file, REASON_DUPLICATE_RATIO);
        debt->removable_files += tally->file->chosen ? tally->own_delete_files : 0;
    }
}

/* A rewrite removes its data file's own delete files, and may remove those that cover several data files. So
 * neither is worth merging beside it. */
static bool is_worth_merging(const struct judgement *judgement, const struct file_facts *deletes,
                             bool is_rewriting, size_t enough)
{
    if (!deletes->target_hash)
        return !is_rewriting && judgement->multi_target_files >= enough;
    const struct tally *target = target_of(judgement, deletes);

    if (!target || target->file->chosen)
        return false;
    return target->own_delete_files >= enough && reaches(deletes, target->file);
}

static void choose_merges(struct judgement *judgement, struct file_facts *files, size_t count, size_t enough)
{
    bool is_rewriting = judgement->debt.reason != REASON_NOT_EVALUATED;

    for (struct file_facts *file = files; file < files + count; file++) {
        if (file->left_alone || file->content != CONTENT_POSITION_DELETES)
            continue;
        if (is_worth_merging(judgement, file, is_rewriting, enough)) {
            choose(judgement, file, REASON_DELETE_COUNT);
            judgement->debt.removable_files++;
        }
    }
}

static void choose_vectors(struct judgement *judgement, struct file_facts *files, size_t count, size_t enough)
{
    if (judgement->debt.reason || judgement->has_bad_positions || judgement->position_files < enough)
        return;
    for (struct file_facts *file = files; file < files + count; file++) {
        if (file->content == CONTENT_POSITION_DELETES && !file->vector)
            choose(judgement, file, REASON_DELETE_COUNT);
    }
    judgement->debt.removable_files += judgement->position_files;
}

static struct delete_debt judge(const struct configured_table *configured, const struct table_deletes *table,
                                struct file_facts *files, size_t count, size_t fullest_tier,
                                enum debt_mode mode, int64_t until_ms)
{
    struct judgement judgement = {.table = configured->table, .until_ms = until_ms, .debt.since_ms = NEVER};
    struct delete_debt *debt = &judgement.debt;
    size_t trigger = (size_t)configured->settings.trigger_file_count;

    /* Data files from after until_ms were not among the fragments yet. */
    for (size_t i = 0; i < count && fullest_tier > 0; i++)
        fullest_tier -= files[i].content == CONTENT_DATA && !is_counted(&judgement, &files[i]);
    tally_all(&judgement, table, files, count);
    choose_rewrites(&judgement, &configured->settings, fullest_tier, mode);
    if (configured->table->format_version < FIRST_VERSION_WITH_LINEAGE)
        choose_merges(&judgement, files, count, mode == DEBT_ON_REQUEST ? 2 : trigger);
    else
        choose_vectors(&judgement, files, count, mode == DEBT_ON_REQUEST ? 1 : trigger);
    if (!debt->reason && debt->dangling_files >= (mode == DEBT_ON_REQUEST ? 1 : trigger))
        debt->reason = REASON_DELETE_COUNT;
    debt->removable_files += debt->reason ? debt->dangling_files : 0;
    arena_release(&judgement.arena);
    return judgement.debt;
}

static int compare_times(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;

    return COMPARE(a, b);
}

/* The time of the first commit by which the files that are still live met a trigger, found by bisection over
 * their commit times. The caller knows that they meet one now. */
static int64_t met_since_ms(const struct configured_table *configured, const struct table_deletes *table,
                            struct file_facts *files, size_t count, size_t fullest_tier)
{
    size_t all = count + table->global_count, unmet = 0, met = all - 1;
    int64_t *times = memory_zeroed(all * sizeof *times);

    for (size_t i = 0; i < all; i++)
        times[i] = table_commit_time_ms(configured->table,
                                        (i < count ? &files[i] : table->global[i - count])->snapshot_id);
    qsort(times, all, sizeof *times, compare_times);
    while (unmet < met) {
        size_t middle = (unmet + met) / 2;

        if (judge(configured, table, files, count, fullest_tier, DEBT_BY_TRIGGERS, times[middle]).reason)
            met = middle;
        else
            unmet = middle + 1;
    }
    int64_t since_ms = times[met];

    free(times);
    return since_ms;
}

struct delete_debt debt_judge(const struct configured_table *configured, const struct table_deletes *table,
                              struct file_facts *files, size_t count, size_t fullest_tier,
                              enum debt_mode mode)
{
    struct delete_debt debt = judge(configured, table, files, count, fullest_tier, mode, NEVER);

    if (!debt.reason || mode == DEBT_ON_REQUEST || configured->settings.quiet_period_ms == 0)
        return debt;
    int64_t since_ms = met_since_ms(configured, table, files, count, fullest_tier);

    /* The search has overwritten the files' `chosen`, so judge the present again. */
    debt = judge(configured, table, files, count, fullest_tier, mode, NEVER);
    debt.since_ms = since_ms;
    return debt;
}
