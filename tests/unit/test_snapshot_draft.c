/* Rewrites that race with other commits. A file's path is "/" and a letter; a, b and c begin in partition 1.
 */
#include "base/fault.h"
#include "base/random.h"
#include "formats/iceberg/commit.h"
#include "formats/iceberg/manifest_schema.h"
#include "formats/iceberg/snapshot_draft.h"
#include "support/tables.h"

#include <inttypes.h>

static const struct table *head;
static struct strings used_uris; /* by the last commit */

static struct bytes partition(const char *x)
{
    return partition_of(head->specs, &x);
}

static const char *path_of(char letter)
{
    return arena_printf(&test_arena, "/%c", letter);
}

static struct snapshot_draft *draft_of(const char *removed, const char *added, int64_t sequence_number)
{
    struct file_change *change = ARENA_NEW(&test_arena, struct file_change);
    struct planned_file *inputs = ARENA_ARRAY(&test_arena, struct planned_file, strlen(removed));
    struct data_file *outputs = ARENA_ARRAY(&test_arena, struct data_file, strlen(added));

    for (size_t i = 0; removed[i]; i++)
        inputs[i] = (struct planned_file){
            path_of(removed[i]), partition("1"), 100, 10, head->format_version > 1, {0}, false};
    for (size_t i = 0; added[i]; i++)
        outputs[i] = data_file_of(path_of(added[i]), partition("1"));
    *change = (struct file_change){.operation = *removed ? "replace" : "append",
                                   .added = outputs,
                                   .added_count = strlen(added),
                                   .added_sequence_number = sequence_number,
                                   .removed = inputs,
                                   .removed_count = strlen(removed)};
    return draft_begin(&test_arena, change, NULL, arena_strdup(&test_arena, random_uuid().text));
}

static void advance(const struct json *commit)
{
    struct json *metadata = NULL;

    assert_ok(commit_apply(&test_arena, head, commit, 0, &metadata, &test_error));
    head = table_of(metadata);
}

static enum status land(struct snapshot_draft *draft)
{
    struct json *commit;

    used_uris = (struct strings){0};
    TRY(draft_commit(draft, &test_arena, head, 0, &commit, &used_uris, &test_error));
    advance(commit);
    return STATUS_OK;
}

static void begin_table(int format_version)
{
    head = table_of(metadata_with(metadata_of(format_version, "{'id':1,'name':'x','type':'int'}", ""),
                                  "{'partition-specs':[{'spec-id':0,'fields':[{'source-id':1,'name':'x','"
                                  "transform':'identity'}]},{'spec-id':1,'fields':[]}]}"));
    assert_ok(land(draft_of("", "abc", UNSET)));
}

static struct manifest_list current_manifests(void)
{
    struct manifest_reader reader = manifest_reader_in(&test_arena, head);
    struct manifest_list list = {0};

    assert_ok(manifest_list_read(&reader, head->current, &list, &test_error));
    return list;
}

/* Each data entry as its status, letter and data sequence number, with '*' if it names the current snapshot.
 */
static const char *contents(void)
{
    struct manifest_list list = current_manifests();
    struct buffer *out = buffer_in(&test_arena);
    struct entries entries = {0};

    for (size_t i = 0; i < list.count; i++)
        assert_ok(read_entries(head, &list.items[i], &entries));
    for (size_t i = 0; i < entries.count; i++) {
        const struct manifest_entry *entry = &entries.items[i];

        if (entry->file.content == CONTENT_DATA)
            buffer_printf(out, "%s%c%s%" PRId64 "%s", out->size ? " " : "", "=+-"[entry->status],
                          entry -> file.path + 1, entry->sequence_number,
                          entry->snapshot_id == head->current->id ? "*" : "");
    }
    return buffer_text(out);
}

/* Commits, as another writer would, a snapshot with one more manifest. */
static void add_manifest(struct manifest manifest)
{
    struct snapshot_files files = {&test_arena, NULL, arena_strdup(&test_arena, random_uuid().text),
                                   100 + head->last_sequence_number, 0};
    struct manifest_list list = current_manifests();
    struct json *commit = commit_begin(&test_arena, head);
    const char *uri;

    *ARENA_PUSH(&test_arena, list.items, list.count) = manifest;
    assert_ok(manifest_list_write(head, &files, &list, &uri, &test_error));
    commit_advance_main(commit, head,
                        json_of(arena_printf(&test_arena,
                                             "{'snapshot-id':%" PRId64 ",'sequence-number':%" PRId64
                                             ",'timestamp-ms':1,'manifest-list':'%s'}",
                                             files.snapshot_id, head->last_sequence_number + 1, uri)));
    advance(commit);
}

/* `x` is the partition, or NULL for the unpartitioned spec. `tail` holds the fields from lower_bounds on. */
static void add_delete_file(enum file_content content, const char *x, const char *tail)
{
    const char *record = arena_printf(&test_arena, "1 0 0 0 %d /deletes PARQUET %s %s 1 9 0 0 0 0 %s ;",
                                      content, x ? "1" : "", x ? x : "", tail);
    const char *path =
        write_avro(random_uuid().text, manifest_schema(&test_arena, 2, &head->specs[!x]), record);

    add_manifest((struct manifest){.path = path,
                                   .spec_id = !x,
                                   .holds_deletes = true,
                                   .sequence_number = UNSET,
                                   .min_sequence_number = UNSET,
                                   .file_counts = {0, 1, 0},
                                   .row_counts = {0, 1, 0}});
}

#define NO_TARGET "0 0 0 0 0 0 0"
#define REFERENCING(path) "0 0 0 0 0 0 1 " path
#define BOUNDED(lower, upper) "1 1 2147483546 " lower " 0 1 1 2147483546 " upper " 0 0 0 0 0 0"

TEST(a_rewrite_keeps_sequence_numbers_and_marks_what_it_removes)
{
    begin_table(2);
    int64_t parent_id = head->current->id, parent_ms = head->current->timestamp_ms;

    assert_ok(land(draft_of("ab", "n", 1)));
    assert_string_equal(contents(), "+n1* -a1* -b1* =c1");
    assert_true(head->current->parent_id == parent_id && head->current->timestamp_ms > parent_ms);
    assert_true(current_manifests().items->sequence_number == 2 &&
                current_manifests().items->min_sequence_number == 1);
    assert_json_equal(
        json_get(head->current->json, "summary"),
        "{'operation':'replace','added-data-files':'1','added-records':'10','added-files-size':'100',"
        "'deleted-data-files':'2','deleted-records':'20','removed-files-size':'200',"
        "'changed-partition-count':'1','total-data-files':'2',"
        "'total-records':'20','total-delete-files':'0','total-files-size':'200','total-position-deletes':'0',"
        "'total-equality-deletes':'0'}");

    assert_ok(land(draft_of("c", "o", 2)));
    assert_ok(land(draft_of("", "p", UNSET)));
    assert_string_equal(contents(), "+p4* +o2 +n1");
}

TEST(a_v1_table_may_be_upgraded_between_attempts)
{
    begin_table(1);
    assert_ok(land(draft_of("a", "n", 0)));
    assert_string_equal(contents(), "+n0* -a0* =b0 =c0");
    assert_null(json_get(head->current->json, "sequence-number"));

    struct snapshot_draft *draft = draft_of("b", "o", 0);
    assert_ok(draft_prepare(draft, head, &test_error));
    head = table_of(metadata_with(head->json, "{'format-version':2}"));
    assert_ok(land(draft));
    assert_string_equal(contents(), "+o0* -b0* =c0 +n0");
    assert_fails(
        draft_prepare(draft, table_of(metadata_with(head->json, "{'format-version':4}")), &test_error),
        STATUS_UNSUPPORTED, "version 4");
}

TEST(an_append_costs_a_retry_only_its_list)
{
    begin_table(2);
    struct snapshot_draft *draft = draft_of("ab", "n", 1);

    assert_ok(draft_prepare(draft, head, &test_error));
    assert_ok(land(draft_of("", "d", UNSET)));
    assert_ok(fault_configure("storage.write=fail@2", &test_error));
    assert_ok(land(draft));
    assert_string_equal(contents(), "+n1* -a1* -b1* =c1 +d2");
    assert_int_equal(used_uris.count, 3);
    assert_string_equal(snapshot_summary(head->current, "total-data-files"), "3");
}

TEST(another_file_that_was_removed_meanwhile_stays_removed)
{
    begin_table(2);
    struct snapshot_draft *draft = draft_of("a", "n", 1);

    assert_ok(draft_prepare(draft, head, &test_error));
    assert_ok(land(draft_of("c", "", 1)));
    assert_ok(land(draft));
    assert_string_equal(contents(), "+n1* -a1* =b1");
}

TEST(an_input_that_is_gone_or_added_again_conflicts)
{
    begin_table(2);
    struct snapshot_draft *draft = draft_of("ab", "n", 1);

    assert_ok(draft_prepare(draft, head, &test_error));
    assert_ok(land(draft_of("b", "", 1)));
    assert_fails(land(draft), STATUS_CONFLICT, "/b");
    assert_true(!draft_rejects(draft, 0) && draft_rejects(draft, 1));
    assert_ok(land(draft_of("", "b", UNSET)));
    assert_fails(land(draft), STATUS_CONFLICT, "/b");
}

TEST(an_input_that_is_listed_twice_conflicts)
{
    for (int same_manifest = 0; same_manifest < 2; same_manifest++) {
        begin_table(2);
        struct snapshot_draft *draft = draft_of("a", "n", 1);

        assert_ok(draft_prepare(draft, head, &test_error));
        if (same_manifest)
            add_manifest(current_manifests().items[0]);
        else
            assert_ok(land(draft_of("", "a", 1)));
        for (int attempt = 0; attempt < 2; attempt++) {
            assert_fails(land(draft), STATUS_CONFLICT, "/a");
            assert_true(draft_rejects(draft, 0));
        }
    }
}

TEST(deletes_that_a_rewrite_would_lose_conflict)
{
    /* The delete file has sequence number 2, and the input 1. */
    static const struct {
        enum file_content content;
        const char *partition, *tail;
        int64_t new_sequence_number;
        bool conflicts;
    } cases[] = {
        {CONTENT_POSITION_DELETES, "1", NO_TARGET, 1, true},
        {CONTENT_POSITION_DELETES, "2", NO_TARGET, 1, false},
        {CONTENT_POSITION_DELETES, "1", REFERENCING("file:/a"), 1, true},
        {CONTENT_POSITION_DELETES, "1", REFERENCING("/c"), 1, false},
        {CONTENT_POSITION_DELETES, "1", BOUNDED("file:///a", "file:///a"), 1, true},
        {CONTENT_POSITION_DELETES, "1", BOUNDED("/c", "/c"), 1, false},
        {CONTENT_POSITION_DELETES, "1", BOUNDED("file:/a", "file:/c"), 1, true},
        {CONTENT_EQUALITY_DELETES, "1", NO_TARGET, 1, false},
        {CONTENT_EQUALITY_DELETES, "1", NO_TARGET, 2, true},
        {CONTENT_EQUALITY_DELETES, "1", NO_TARGET, UNSET, true},
        {CONTENT_EQUALITY_DELETES, "2", NO_TARGET, 2, false},
        {CONTENT_EQUALITY_DELETES, NULL, NO_TARGET, 2, true},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        begin_table(2);
        struct snapshot_draft *draft = draft_of("a", "n", cases[i].new_sequence_number);

        assert_ok(draft_prepare(draft, head, &test_error));
        add_delete_file(cases[i].content, cases[i].partition, cases[i].tail);
        assert_fails(land(draft), cases[i].conflicts ? STATUS_CONFLICT : STATUS_OK, "deleted rows from /a");
        if (!cases[i].conflicts)
            assert_string_equal(snapshot_summary(head->current, "total-delete-files"), "1");
    }
}

TEST(a_draft_recovers_from_a_failure_at_every_step)
{
    begin_table(2);
    const struct table *base = head;
    int failures = 0;

    for (bool failed = true; failed; failures += failed) {
        head = base;
        struct snapshot_draft *draft = draft_of("ab", "n", 1);

        assert_ok(fault_configure(arena_printf(&test_arena, "*=fail@%d", failures + 1), &test_error));
        failed = land(draft) != STATUS_OK;
        assert_true(!failed || test_error.status == STATUS_UNAVAILABLE);
        assert_ok(fault_configure(NULL, &test_error));
        if (failed)
            assert_ok(land(draft));
        assert_string_equal(contents(), "+n1* -a1* -b1* =c1");
    }
    assert_in_range(failures, 6, 30);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_rewrite_keeps_sequence_numbers_and_marks_what_it_removes),
        CASE(a_v1_table_may_be_upgraded_between_attempts),
        CASE(an_append_costs_a_retry_only_its_list),
        CASE(another_file_that_was_removed_meanwhile_stays_removed),
        CASE(an_input_that_is_gone_or_added_again_conflicts),
        CASE(an_input_that_is_listed_twice_conflicts),
        CASE(deletes_that_a_rewrite_would_lose_conflict),
        CASE(a_draft_recovers_from_a_failure_at_every_step),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
