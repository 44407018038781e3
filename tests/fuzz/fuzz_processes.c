/* What comes from other processes, beneath the formats that the other targets read: the messages of a query
 * worker, the files of a Spark run, the lines of a reply's head, and the rules for faults. */
#include "base/fault.h"
#include "base/http_client.h"
#include "engine/spark/run.h"
#include "query/channel.h"
#include "support/target.h"

/* What can be read is written, and then read to the same end. */
static void read_query_table(struct bytes input)
{
    struct cursor in = cursor_over(input);
    struct buffer *encoded = buffer_in(&fuzz_arena);
    struct query_table table, again;

    query_table_decode(&fuzz_arena, &in, &table);
    if (in.failed)
        return;
    query_table_encode(encoded, &table);
    in = cursor_over(buffer_bytes(encoded));
    query_table_decode(&fuzz_arena, &in, &again);
    REQUIRE(!in.failed && cursor_left(&in) == 0 && again.batch_count == table.batch_count);
    for (size_t i = 0; i < table.batch_count; i++)
        REQUIRE(text_equal(again.batches[i].path, table.batches[i].path) &&
                again.batches[i].data_offset == table.batches[i].data_offset);
}

static void read_failure(struct bytes input)
{
    REQUIRE(failure_decode(input, &fuzz_error) != STATUS_OK);
}

static void read_spark_run(struct bytes input)
{
    const char *folder = fuzz_path(".");

    fuzz_file("log", input);
    spark_run_json(&fuzz_arena, folder, "log");
    const char *words = spark_run_last_words(&fuzz_arena, folder);

    REQUIRE(!words || (*words && !strchr(words, '\n')));
}

static void read_head(struct bytes input)
{
    struct http_reply reply = {0};

    for (struct bytes line; (line = take_part(&input)).data;)
        http_add_header_line(&fuzz_arena, &reply.headers, line);
    REQUIRE(reply.headers.count % 2 == 0 && http_retry_after_ms(&reply) >= 0);
}

/* No point is passed, so no rule acts. */
static void read_fault_rules(struct bytes input)
{
    ACCEPTS(fault_configure(take_text(&input), &fuzz_error));
    REQUIRE(ACCEPTS(fault_configure(NULL, &fuzz_error)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct parser parsers[] = {
        {'t', read_query_table}, {'f', read_failure},     {'s', read_spark_run},
        {'h', read_head},        {'r', read_fault_rules},
    };

    return fuzz_run(parsers, COUNT_OF(parsers), data, size);
}
