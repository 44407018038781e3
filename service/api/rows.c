/* The routes that take rows, for one table or routed by a field: their parameters, and the memory that a post
 * reserves. A small body is parsed on the server's own thread, and a large one in the ingest pool. */
#include "service/api/handlers.h"

#include "base/budget.h"
#include "base/clock.h"
#include "base/map.h"
#include "base/text.h"
#include "base/units.h"
#include "service/api/posting.h"
#include "service/api/target.h"

#define MAX_INLINE_BYTES (64 * KIB)

enum {
    RESERVED_PER_BODY_BYTE = 3
};

static void release_reserved(void *object)
{
    budget_release(BUDGET_REQUESTS, ((const struct posting *)object)->reserved_bytes);
}

/* Leaves *word NULL where the parameter is not given. */
static enum status read_word(struct request *request, const char *name, const char *const *known,
                             const char **word, struct error *err)
{
    *word = request_query(request, name);
    return *word ? text_check_word(name, *word, known, err) : STATUS_OK;
}

static enum status read_csv_options(struct posting *posting, struct error *err)
{
    static const char *const keep_or_skip[] = {"keep", "skip", NULL};
    const char *word;

    TRY(read_word(posting->request, "empty-rows", keep_or_skip, &word, err));
    if (word)
        posting->empty_rows = text_equal(word, "keep") ? EMPTY_ROWS_KEEP : EMPTY_ROWS_SKIP;
    TRY(read_word(posting->request, "repeated-headers", keep_or_skip, &word, err));
    if (word)
        posting->repeated_headers = text_equal(word, "keep") ? REPEATED_HEADERS_KEEP : REPEATED_HEADERS_SKIP;
    TRY(read_word(posting->request, "titles", (const char *const[]){"skip", NULL}, &word, err));
    posting->skips_titles = word != NULL;
    return STATUS_OK;
}

static enum status take(struct request *request, struct error *err)
{
    struct posting *posting = request->state;
    const char *header_bytes = request_query(request, "header-bytes");

    TRY(read_csv_options(posting, err));
    if (header_bytes)
        TRY_IN(units_parse_count(header_bytes, 1, INT32_MAX, &posting->header_bytes, err), "header-bytes");
    if (request_query(request, "dry-run"))
        TRY_IN(units_parse_bool(request_query(request, "dry-run"), &posting->dry_run, err), "dry-run");
    TRY(posting_decompress(posting, err));
    posting->format = rows_format_of(request_header(request, "Content-Type"), posting->body);
    int64_t bytes =
        MIN((int64_t)posting->body.size * RESERVED_PER_BODY_BYTE, budget_share(BUDGET_REQUESTS) / 2);

    if (!budget_try_reserve(BUDGET_REQUESTS, bytes))
        return error_set(err, STATUS_OVERLOADED, "too many large requests are under way; try again shortly");
    posting->reserved_bytes = bytes;
    arena_defer(&request->arena, release_reserved, posting);
    if (posting->route_field) {
        bool is_retry;

        TRY(posting_recall(posting, &is_retry, err));
        if (is_retry)
            return posting_answer(request, err);
        TRY(posting_learn_routes(posting, err));
    }
    return posting_find_metadata(request, err);
}

static struct posting *begin(struct request *request, const struct catalog_report *catalog)
{
    struct posting *posting = request->state = ARENA_NEW(&request->arena, struct posting);

    posting->request = request;
    posting->api = request->context;
    posting->start_us = clock_steady_us();
    posting->catalog = catalog->view;
    posting->catalog_pool = catalog->pool;
    return posting;
}

static enum status dispatch(struct request *request, struct error *err)
{
    struct posting *posting = request->state;
    bool small = request->body.size <= MAX_INLINE_BYTES && !request_header(request, "Content-Encoding");

    posting->parsers = small ? posting->api->small_posts : posting->api->ingest;
    return small ? take(request, err) : request_continue_in(request, posting->parsers, take);
}

enum status table_rows_post(struct request *request, struct error *err)
{
    struct target *target;

    TRY(target_find(request, &target, err));
    posting_add_destination(begin(request, &target->catalog), target->name);
    return dispatch(request, err);
}

static enum status read_pattern(struct posting *posting, const char *pattern, struct error *err)
{
    struct arena *arena = &posting->request->arena;
    const char *open = pattern ? strchr(pattern, '{') : NULL, *close = open ? strchr(open, '}') : NULL,
               *dot = pattern ? strrchr(pattern, '.') : NULL;

    if (!dot || (open && (!close || close == open + 1 || memchr(open, '.', (size_t)(close - open)) ||
                          strchr(open + 1, '{'))))
        return error_set(
            err, STATUS_INVALID,
            "table must be namespace.table with at most one {field} in it, as in logs.events_{kind}");
    if (!open) {
        posting_add_destination(
            posting,
            (struct table_name){text_replace(arena, arena_strndup(arena, pattern, (size_t)(dot - pattern)),
                                             '.', NAMESPACE_SEPARATOR),
                                dot + 1});
        return STATUS_OK;
    }
    posting->pattern = pattern;
    posting->before = arena_strndup(arena, pattern, (size_t)(open - pattern));
    posting->route_field = arena_strndup(arena, open + 1, (size_t)(close - open - 1));
    posting->after = close + 1;
    posting->by_route = map_in(arena);
    return STATUS_OK;
}

enum status rows_post(struct request *request, struct error *err)
{
    struct catalog_report catalog;

    TRY(target_catalog(request, request_query(request, "catalog"), &catalog, err));
    TRY(read_pattern(begin(request, &catalog), request_query(request, "table"), err));
    return dispatch(request, err);
}
