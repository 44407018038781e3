#include "formats/iceberg/filter_tree.h"

#include "base/text.h"

#include <ctype.h>
#include <strings.h>

/* A recursive-descent parser. Each function is told whether an odd number of NOTs stands above it, and then
 * builds the negation by De Morgan's laws, so that the tree has no NOT. */

enum {
    MAX_NESTING = 64
};

struct parser {
    struct arena *arena;
    const struct table *table;
    const char *at;
    int depth;
    struct error *err;
};

static bool is_word_byte(char byte)
{
    return isalnum((unsigned char)byte) || byte == '_' || (byte & 0x80);
}

static void skip_space(struct parser *parser)
{
    parser->at += strspn(parser->at, " \t\r\n");
}

/* Takes a symbol, or a whole keyword in any letter case. */
static bool take(struct parser *parser, const char *token)
{
    size_t size = strlen(token);

    skip_space(parser);
    if (strncasecmp(parser->at, token, size) != 0 || (is_word_byte(*token) && is_word_byte(parser->at[size])))
        return false;
    parser->at += size;
    return true;
}

static enum status expected(struct parser *parser, const char *what)
{
    skip_space(parser);
    if (!*parser->at)
        return error_set(parser->err, STATUS_INVALID, "expected %s at the end", what);
    return error_set(parser->err, STATUS_INVALID, "expected %s at \"%.30s\"", what, parser->at);
}

static enum status expect(struct parser *parser, const char *token)
{
    return take(parser, token) ? STATUS_OK : expected(parser, token);
}

/* Reads from an opening quote to its end; a doubled quote stands for one. */
static enum status read_quoted(struct parser *parser, struct buffer *out)
{
    char quote = *parser->at++;

    for (; *parser->at != quote || *++parser->at == quote; parser->at++) {
        if (!*parser->at)
            return expected(parser, "a closing quote");
        buffer_add(out, parser->at, 1);
    }
    return STATUS_OK;
}

static enum status read_name(struct parser *parser, struct buffer *name)
{
    skip_space(parser);
    for (;;) {
        if (*parser->at == '"' || *parser->at == '`')
            TRY(read_quoted(parser, name));
        else if (!is_word_byte(*parser->at))
            return expected(parser, "the name of a partition column");
        while (is_word_byte(*parser->at))
            buffer_add(name, parser->at++, 1);
        if (*parser->at != '.')
            return STATUS_OK;
        buffer_add(name, parser->at++, 1);
    }
}

/* A column that some spec partitions by, or else a partition field, the newest spec's first. */
static enum status bind_name(struct parser *parser, const char *name, struct filter *test)
{
    const struct table *table = parser->table;
    const struct field *column = schema_field_named(table->schema, name);

    for (size_t i = table->spec_count; i-- > 0;) {
        for (size_t j = 0; j < table->specs[i].field_count; j++) {
            const struct partition_field *field = &table->specs[i].fields[j];

            if (!field->type || field->is_opaque || field->transform.kind == TRANSFORM_VOID)
                continue;
            if (column ? field->source_id == column->id : strcasecmp(field->name, name) == 0) {
                *test = (struct filter){.on_source = column != NULL,
                                        .id = column ? column->id : field->id,
                                        .type = column ? &column->type : field->type};
                return STATUS_OK;
            }
        }
    }
    if (column)
        return error_set(parser->err, STATUS_INVALID,
                         "the table is not partitioned by %s, so it cannot select partitions", name);
    return error_set(parser->err, STATUS_INVALID, "the table has no column or partition field named %s",
                     name);
}

static enum status read_literal(struct parser *parser, const struct type *type, struct value *value)
{
    struct buffer *text = buffer_in(parser->arena);
    bool tagged = take(parser, "date") || take(parser, "timestamp") || take(parser, "timestamptz") ||
                  take(parser, "time");

    skip_space(parser);
    if (*parser->at == '\'') {
        TRY(read_quoted(parser, text));
    } else {
        /* Unquoted text would be another column, or a function. */
        bool is_number = *parser->at && strchr("0123456789+-.", *parser->at);

        if (tagged || (!is_number && type->kind != TYPE_BOOLEAN))
            return expected(parser, "a number, or text in single quotes");
        while (is_word_byte(*parser->at) || (*parser->at && strchr("+-.", *parser->at)))
            buffer_add(text, parser->at++, 1);
    }
    if (!value_parse(parser->arena, type, buffer_bytes(text), value))
        return error_set(parser->err, STATUS_INVALID, "'%s' is not a value of type %s", buffer_text(text),
                         type->name);
    return STATUS_OK;
}

static enum filter_kind negate_if(bool negated, enum filter_kind kind)
{
    return (enum filter_kind)(kind ^ negated);
}

static struct filter *new_node(struct parser *parser, const struct filter *like, enum filter_kind kind)
{
    struct filter *node = ARENA_NEW(parser->arena, struct filter);

    if (like)
        *node = *like;
    node->kind = kind;
    return node;
}

static enum status add_comparison(struct parser *parser, struct filter *group, const struct filter *column,
                                  enum filter_kind kind)
{
    struct filter *test = new_node(parser, column, kind);

    *ARENA_PUSH(parser->arena, group->parts, group->part_count) = test;
    return read_literal(parser, test->type, &test->literal);
}

static enum status parse_in(struct parser *parser, const struct filter *column, bool negated,
                            struct filter **out)
{
    *out = new_node(parser, NULL, negate_if(negated, FILTER_OR));
    TRY(expect(parser, "("));
    do
        TRY(add_comparison(parser, *out, column, negate_if(negated, FILTER_EQUAL)));
    while (take(parser, ","));
    return expect(parser, ")");
}

static enum status parse_between(struct parser *parser, const struct filter *column, bool negated,
                                 struct filter **out)
{
    *out = new_node(parser, NULL, negate_if(negated, FILTER_AND));
    TRY(add_comparison(parser, *out, column, negate_if(negated, FILTER_GREATER_OR_EQUAL)));
    TRY(expect(parser, "AND"));
    return add_comparison(parser, *out, column, negate_if(negated, FILTER_LESS_OR_EQUAL));
}

static enum status parse_like(struct parser *parser, const struct filter *column, bool negated,
                              struct filter **out)
{
    *out = new_node(parser, column, negate_if(negated, FILTER_STARTS_WITH));
    TRY(read_literal(parser, column->type, &(*out)->literal));

    struct bytes *pattern = &(*out)->literal.bytes;
    const char *text = (const char *)pattern->data;
    if (column->type->kind != TYPE_STRING || !text_equal(text + strcspn(text, "%_"), "%"))
        return error_set(parser->err, STATUS_INVALID,
                         "LIKE can only test a string for a prefix with no _ in it, as in 'abc%%'");
    pattern->size--;
    return STATUS_OK;
}

static enum status parse_test(struct parser *parser, bool negated, struct filter **out)
{
    static const struct {
        const char *symbol;
        enum filter_kind kind;
    } operators[] = {
        {"==", FILTER_EQUAL},
        {"=", FILTER_EQUAL},
        {"!=", FILTER_NOT_EQUAL},
        {"<>", FILTER_NOT_EQUAL},
        {"<=", FILTER_LESS_OR_EQUAL},
        {"<", FILTER_LESS},
        {">=", FILTER_GREATER_OR_EQUAL},
        {">", FILTER_GREATER},
    };
    struct buffer *name = buffer_in(parser->arena);
    struct filter column = {0};

    TRY(read_name(parser, name));
    TRY(bind_name(parser, buffer_text(name), &column));
    for (size_t i = 0; i < COUNT_OF(operators); i++) {
        if (take(parser, operators[i].symbol)) {
            *out = new_node(parser, &column, negate_if(negated, operators[i].kind));
            return read_literal(parser, column.type, &(*out)->literal);
        }
    }
    if (take(parser, "IS")) {
        *out = new_node(parser, &column, negate_if(negated != take(parser, "NOT"), FILTER_NULL));
        return expect(parser, "NULL");
    }
    negated ^= take(parser, "NOT");
    if (take(parser, "IN"))
        return parse_in(parser, &column, negated, out);
    if (take(parser, "BETWEEN"))
        return parse_between(parser, &column, negated, out);
    if (take(parser, "LIKE"))
        return parse_like(parser, &column, negated, out);
    return expected(parser, "a comparison, IN, BETWEEN, LIKE or IS NULL");
}

static enum status parse_group(struct parser *parser, enum filter_kind kind, bool negated,
                               struct filter **out);

static enum status parse_factor(struct parser *parser, bool negated, struct filter **out)
{
    while (take(parser, "NOT"))
        negated = !negated;
    if (!take(parser, "("))
        return parse_test(parser, negated, out);
    if (++parser->depth > MAX_NESTING)
        return error_set(parser->err, STATUS_INVALID, "parentheses are nested more than %d deep",
                         MAX_NESTING);
    TRY(parse_group(parser, FILTER_OR, negated, out));
    parser->depth--;
    return expect(parser, ")");
}

/* Parts joined by OR, each of which is factors joined by AND. */
static enum status parse_group(struct parser *parser, enum filter_kind kind, bool negated,
                               struct filter **out)
{
    struct filter *group = *out = new_node(parser, NULL, negate_if(negated, kind));

    do {
        struct filter *part = NULL;

        if (kind == FILTER_OR)
            TRY(parse_group(parser, FILTER_AND, negated, &part));
        else
            TRY(parse_factor(parser, negated, &part));
        *ARENA_PUSH(parser->arena, group->parts, group->part_count) = part;
    } while (take(parser, kind == FILTER_OR ? "OR" : "AND"));
    return STATUS_OK;
}

enum status filter_parse(struct arena *arena, const struct table *table, const char *text,
                         const struct filter **out, struct error *err)
{
    struct parser parser = {arena, table, text, 0, err};
    struct filter *filter;

    TRY(parse_group(&parser, FILTER_OR, false, &filter));
    *out = filter;
    skip_space(&parser);
    return *parser.at ? expected(&parser, "AND or OR") : STATUS_OK;
}
