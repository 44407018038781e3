/* A parsed filter, with every NOT pushed down into the tests. */
#pragma once

#include "formats/iceberg/filter.h"

/* Each is next to its negation, so that flipping the lowest bit negates it. */
enum filter_kind {
    FILTER_AND,
    FILTER_OR,
    FILTER_EQUAL,
    FILTER_NOT_EQUAL,
    FILTER_LESS,
    FILTER_GREATER_OR_EQUAL,
    FILTER_GREATER,
    FILTER_LESS_OR_EQUAL,
    FILTER_NULL,
    FILTER_NOT_NULL,
    FILTER_STARTS_WITH,
    FILTER_NOT_STARTS_WITH,
};

struct filter {
    enum filter_kind kind;
    const struct filter **parts; /* of AND and OR */
    size_t part_count;

    bool on_source; /* `id` is a column's, and not a partition field's */
    int id;
    const struct type *type;
    struct value literal;
};

/* Whether the filter can hold, given which of its tests can. */
bool filter_may_hold(const struct filter *filter,
                     bool (*may_pass)(const void *context, const struct filter *test), const void *context);
