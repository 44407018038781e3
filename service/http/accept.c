#include "service/http/accept.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum specificity {
    NO_MATCH,
    ANY_TYPE,
    ANY_SUBTYPE,
    EXACT,
};

struct preference {
    double weight;
    enum specificity specificity;
    const char *range;
};

static enum specificity match(const char *range, const char *type)
{
    size_t size = strcspn(range, ",; \t");

    if (size == strcspn(type, ";") && strncasecmp(range, type, size) == 0)
        return EXACT;
    if (size == 0 || range[size - 1] != '*')
        return NO_MATCH;
    if (*range == '*')
        return ANY_TYPE;
    /* What is left is a range of all the subtypes of one type. */
    size_t type_size = size - strlen("/*");
    bool is_same_type = type_size == strcspn(type, "/") && strncasecmp(range, type, type_size + 1) == 0;

    return is_same_type ? ANY_SUBTYPE : NO_MATCH;
}

static double weight_of(const char *range)
{
    for (const char *at = range + strcspn(range, ",;"); *at == ';'; at += strcspn(at, ",;")) {
        at += 1 + strspn(at + 1, " \t");
        if (strncasecmp(at, "q=", 2) == 0)
            return strtod(at + 2, NULL);
    }
    return 1;
}

/* The most specific range that matches decides. */
static struct preference preference_for(const char *header, const char *type)
{
    struct preference found = {0};

    for (const char *range = header; *(range += strspn(range, ", \t")); range += strcspn(range, ",")) {
        enum specificity specificity = match(range, type);

        if (specificity > found.specificity)
            found = (struct preference){weight_of(range), specificity, range};
    }
    return found;
}

static bool is_better(struct preference a, struct preference b)
{
    if (a.weight != b.weight)
        return a.weight > b.weight;
    if (a.specificity != b.specificity)
        return a.specificity > b.specificity;
    return a.range < b.range;
}

int accept_choose(const char *header, const char *const *types, size_t count)
{
    struct preference best = {0};
    int chosen = -1;

    if (!header || !*header)
        return 0;
    for (size_t i = 0; i < count; i++) {
        struct preference preference = preference_for(header, types[i]);

        if (preference.weight > 0 && is_better(preference, best)) {
            best = preference;
            chosen = (int)i;
        }
    }
    return chosen;
}
