#include "support/check.h"

#include "base/clock.h"
#include "base/peer.h"

#include <stdio.h>

static const char name[] = "bucket lake";

/* It takes the peers' mutex, so it hangs on a line that is logged under that. */
static ssize_t write_log(void *lines, const char *data, size_t size)
{
    buffer_printf(lines, "%s: %.*s", peer_is_silent(name) ? "silent" : "answering", (int)size, data);
    return (ssize_t)size;
}

TEST(silence_and_its_end_are_logged_without_the_peers_mutex)
{
    struct buffer *lines = buffer_in(&test_arena);
    FILE *original = stderr;
    struct peer_call call;

    stderr = fopencookie(lines, "w", (cookie_io_functions_t){.write = write_log});
    setbuf(stderr, NULL);
    enum status status =
        peer_back_off(name, NULL, 0, clock_steady_us() - PEER_SILENT_MS * 1000LL, &test_error);

    peer_call_begin(&call, name, 0);
    peer_call_end(&call, true);
    fclose(stderr);
    stderr = original;

    assert_ok(status);
    assert_true(text_starts_with(buffer_text(lines), "silent: "));
    assert_non_null(strstr(buffer_text(lines), "bucket lake has not answered for 5s\nanswering: "));
    assert_non_null(strstr(buffer_text(lines), "bucket lake answers again\n"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(silence_and_its_end_are_logged_without_the_peers_mutex),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
