#include "base/json_scanner.h"
#include "base/json_tree.h"
#include "base/text.h"

#include <limits.h>

enum {
    USUAL_TREE_BYTES_PER_BYTE = 2,
    VALUES_BETWEEN_CHECKS = 4096,
    FIRST_STACK_CAPACITY = 32,
};

struct parser {
    struct json_scanner in;
    const uint8_t *start;
    struct json_document *document;
    int max_depth;
    size_t value_count;

    /* The items of the containers that are still open, so that each can be made at its final size. */
    struct arena scratch;
    struct json **stack;
    size_t stack_size, stack_capacity;
};

static size_t position(const struct parser *parser)
{
    return (size_t)(parser->in.at - parser->start);
}

static enum status malformed(const struct parser *parser, struct error *err)
{
    return error_wrap(err, "at byte %zu", position(parser));
}

static enum status push(struct parser *parser, struct json *item, struct error *err)
{
    if (parser->stack_size == parser->stack_capacity) {
        size_t capacity = MAX(parser->stack_capacity * 2, FIRST_STACK_CAPACITY);

        TRY(arena_reserve(&parser->scratch, capacity * sizeof(struct json *), err));
        struct json **larger = ARENA_ARRAY(&parser->scratch, struct json *, capacity);

        if (parser->stack)
            memcpy(larger, parser->stack, parser->stack_size * sizeof(struct json *));
        parser->stack = larger;
        parser->stack_capacity = capacity;
    }
    parser->stack[parser->stack_size++] = item;
    return STATUS_OK;
}

static bool is_integer(struct bytes number)
{
    for (size_t i = number.data[0] == '-'; i < number.size; i++) {
        if (number.data[i] < '0' || number.data[i] > '9')
            return false;
    }
    return true;
}

static bool integer_fits(struct bytes integer)
{
    struct bytes limit =
        bytes_of_text(integer.data[0] == '-' ? "-9223372036854775808" : "18446744073709551615");

    return integer.size == limit.size ? bytes_compare(integer, limit) <= 0 : integer.size < limit.size;
}

static enum json_kind scalar_kind(int first, struct bytes text)
{
    if (first == '"')
        return JSON_STRING;
    if (first == 't' || first == 'f')
        return JSON_BOOLEAN;
    return is_integer(text) ? JSON_INTEGER : JSON_NUMBER;
}

static enum status parse_scalar(struct parser *parser, int first, struct json **value, struct error *err)
{
    struct bytes text;

    *value = NULL;
    if (scanner_scalar(&parser->in, &text, err) != STATUS_OK)
        return malformed(parser, err);
    if (!text.data)
        return STATUS_OK;
    enum json_kind kind = scalar_kind(first, text);

    if (kind == JSON_INTEGER && !integer_fits(text))
        return error_set(err, STATUS_INVALID, "the JSON integer at byte %zu does not fit 64 bits",
                         position(parser) - text.size);
    /* Equal integers have equal texts. */
    if (kind == JSON_INTEGER && bytes_equal(text, bytes_of_text("-0")))
        text = bytes_of_text("0");
    *value = json_new_scalar(parser->document, kind, text);
    return STATUS_OK;
}

/* Takes the items from `first` on off the stack. */
static enum status close_container(struct parser *parser, enum json_kind kind, size_t first,
                                   struct json **value, struct error *err)
{
    size_t count = parser->stack_size - first;

    if (count >= VALUES_BETWEEN_CHECKS)
        TRY(arena_reserve(&parser->document->arena, count * sizeof(struct json *), err));
    *value = json_new_container(parser->document, kind, count);
    for (size_t i = first; kind == JSON_ARRAY && i < parser->stack_size; i++)
        json_append(*value, parser->stack[i]);
    for (size_t i = first; kind == JSON_OBJECT && i < parser->stack_size; i += 2)
        json_set(*value, parser->stack[i], parser->stack[i + 1]);
    parser->stack_size = first;
    return STATUS_OK;
}

static enum status parse_value(struct parser *parser, int depth, struct json **value, struct error *err);

static enum status parse_container(struct parser *parser, enum json_kind kind, int depth, struct json **value,
                                   struct error *err)
{
    bool is_object = kind == JSON_OBJECT;
    size_t first = parser->stack_size;

    for (bool more;;) {
        struct bytes key;
        struct json *item = NULL;

        if (scanner_next(&parser->in, parser->stack_size == first, is_object ? '}' : ']',
                         is_object ? &key : NULL, &more, err) != STATUS_OK)
            return malformed(parser, err);
        if (!more)
            return close_container(parser, kind, first, value, err);
        if (is_object) {
            key.size = strnlen((const char *)key.data, key.size); /* keys are C strings */
            TRY(push(parser, json_new_scalar(parser->document, JSON_STRING, key), err));
        }
        TRY(parse_value(parser, depth + 1, &item, err));
        TRY(push(parser, item, err));
    }
}

static enum status parse_value(struct parser *parser, int depth, struct json **value, struct error *err)
{
    int first = scanner_peek(&parser->in);

    if (depth > parser->max_depth)
        return error_set(err, STATUS_INVALID, "the JSON is nested more than %d levels deep",
                         parser->max_depth);
    if (++parser->value_count % VALUES_BETWEEN_CHECKS == 0)
        TRY(reservation_check(err));
    if (first != '{' && first != '[')
        return parse_scalar(parser, first, value, err);
    parser->in.at++;
    return parse_container(parser, first == '{' ? JSON_OBJECT : JSON_ARRAY, depth, value, err);
}

static enum status parse_text(struct parser *parser, struct bytes text, struct json **value,
                              struct error *err)
{
    if (text.size >= JSON_MIN_METERED_BYTES) {
        arena_meter(&parser->scratch);
        TRY(arena_reserve(&parser->document->arena, text.size * USUAL_TREE_BYTES_PER_BYTE, err));
    }
    TRY(parse_value(parser, 1, value, err));
    if (scanner_peek(&parser->in) < 0)
        return STATUS_OK;
    scanner_expected(&parser->in, "the end", err);
    return malformed(parser, err);
}

enum status json_parse(struct arena *arena, struct bytes text, int max_depth, struct json **out,
                       struct error *err)
{
    *out = NULL;
    text = text_without_bom(text);
    if (text.size == 0 || text.size >= INT_MAX)
        return error_set(err, STATUS_INVALID, "the JSON text is %s", text.size ? "too long" : "empty");
    if (!utf8_is_valid(text))
        return error_set(err, STATUS_INVALID, "malformed JSON: it is not UTF-8");
    /* What is made from a large document is large too. */
    if (text.size >= JSON_MIN_METERED_BYTES)
        arena_meter(arena);

    struct buffer unescaped = {0};
    struct parser parser = {.in = {.at = text.data,
                                   .end = text.data + text.size,
                                   .unescaped = &unescaped,
                                   .never_quotes = true,
                                   .repairs_surrogates = true},
                            .start = text.data,
                            .document = json_document_in(arena),
                            .max_depth = max_depth};
    enum status status = parse_text(&parser, text, out, err);

    buffer_free(&unescaped);
    arena_release(&parser.scratch);
    arena_trim_reserve(&parser.document->arena);
    if (status != STATUS_OK) {
        arena_release(&parser.document->arena);
        *out = NULL;
    }
    return status;
}
