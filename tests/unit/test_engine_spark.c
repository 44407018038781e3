/* What Sinter prepares for a Spark run. Nothing here starts Spark. */
#include "support/engine.h"

#include "engine/spark/catalog.h"
#include "engine/spark/passes.h"
#include "engine/spark/run.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

TEST(the_folder_tells_a_runs_phase)
{
    const char *folder = scratch_path("run");
    struct spark_config config = {.master = "local", .submit = "spark-submit"};

    assert_int_equal(spark_run_phase(&test_arena, folder), SPARK_ABSENT);
    assert_ok(spark_run_prepare(&test_arena, folder, &config, json_of("{}"), json_of("{}"), &test_error));
    assert_int_equal(spark_run_phase(&test_arena, folder), SPARK_READY);

    int lock = open(scratch_path("run/lock"), O_RDWR);

    assert_int_equal(flock(lock, LOCK_EX), 0);
    assert_int_equal(spark_run_phase(&test_arena, folder), SPARK_RUNNING);
    write_file(scratch_path("run/log"),
               BYTES("starting\nSomeException: why\n\tat an.error.Frame\nstopped\n"));
    close(lock);
    assert_int_equal(spark_run_phase(&test_arena, folder), SPARK_ENDED);
    assert_string_equal(spark_run_last_words(&test_arena, folder), "SomeException: why");

    spark_run_remove(&test_arena, folder, true);
    assert_int_equal(spark_run_phase(&test_arena, folder), SPARK_ABSENT);
    assert_int_equal(access(scratch_path("run.log"), F_OK), 0);
}

TEST(the_command_line_has_only_what_the_jvm_needs)
{
    struct spark_config config = {
        .master = "local",
        .submit = "spark-submit",
        .conf = json_of("{'spark.driver.memory':'1g','spark.authenticate.secret':'hunter2'}")};

    assert_json_equal(spark_command(&test_arena, &config, "driver.py"),
                      "['spark-submit','--master','local','--deploy-mode','client','--conf','spark.driver."
                      "memory=1g','driver.py']");
    assert_fails(
        spark_conf_check("spark.jars", json_at(json_of("['https://me:hunter2@host/a.jar']"), 0), &test_error),
        STATUS_INVALID, "seems to hold a secret");
    assert_ok(spark_master_check("spark://me@host:7077", &test_error));
}

TEST(secrets_are_taken_out_of_messages)
{
    const struct json *properties =
        json_of("{'credential':'id:first','uri':'jdbc:x://me:second@host/db?password=third'}");

    assert_string_equal(spark_redact(&test_arena, "first second third host", properties), "*** *** *** host");
}

TEST(properties_get_javas_names_unless_they_are_overridden)
{
    const struct json *properties =
        json_of("{'uri':'sqlite:///a b.db?x','s3.region':'here','s3.endpoint':'store',"
                "'spark.s3.path-style-access':'false'}");
    struct json *java;

    assert_ok(spark_catalog_properties(&test_arena, properties, false, &java, &test_error));
    assert_string_equal(json_get_text(java, "uri"), "jdbc:sqlite:file:a%20b.db?mode=rw");
    assert_string_equal(json_get_text(java, "client.region"), "here");
    assert_string_equal(json_get_text(java, "s3.endpoint"), "https://store");
    assert_string_equal(json_get_text(java, "s3.path-style-access"), "false");
}

TEST(a_pass_takes_the_planned_partitions_and_sizes)
{
    const struct configured_table *configured =
        configured_of(metadata_of(2, "{'id':1,'name':'p','type':'int','required':false}",
                                  "{'source-id':1,'field-id':1000,'name':'p','transform':'identity'}"));
    struct planned_file files[] = {{.size_bytes = 70}, {.size_bytes = 50}};
    struct group group = {.kind = GROUP_REWRITE,
                          .partition =
                              partition_of(table_default_spec(configured->table), (const char *[]){NULL}),
                          .files = files,
                          .count = 2};
    struct plan plan = {.groups = &group, .group_count = 1};
    struct spark_passes passes = spark_passes_of(&test_arena, configured, &plan, (struct spark_scope){0});
    const struct json *pass = json_at(passes.list, 0);

    assert_int_equal(json_length(passes.list), 1);
    assert_true(passes.only_merges);
    assert_string_equal(json_get_text(pass, "filter"),
                        double_quoted("{'type':'and','left':{'type':'is-null','term':'p'},'right':true}"));
    assert_string_equal(json_get_text(json_get(pass, "options"), "min-file-size-bytes"), "71");

    passes = spark_passes_of(&test_arena, configured, &plan, (struct spark_scope){.every_file = true});
    assert_false(passes.only_merges);
    assert_string_equal(json_get_text(json_get(json_at(passes.list, 0), "options"), "rewrite-all"), "true");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(the_folder_tells_a_runs_phase),
        CASE(the_command_line_has_only_what_the_jvm_needs),
        CASE(secrets_are_taken_out_of_messages),
        CASE(properties_get_javas_names_unless_they_are_overridden),
        CASE(a_pass_takes_the_planned_partitions_and_sizes),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
