#include "evaluator/housekeeping_type.h"

#include "base/text.h"
#include "evaluator/settings.h"

const char *const housekeeping_type_names[HOUSEKEEPING_TYPE_COUNT + 1] = {MANIFESTS_TYPE, EXPIRY_TYPE,
                                                                          ORPHANS_TYPE, NULL};

enum housekeeping_type housekeeping_type_of(const char *name)
{
    enum housekeeping_type type = 0;

    while (type < HOUSEKEEPING_TYPE_COUNT && !text_equal(housekeeping_type_names[type], name))
        type++;
    return type;
}

unsigned housekeeping_bit(enum housekeeping_type type)
{
    static const unsigned bits[HOUSEKEEPING_TYPE_COUNT] = {[HOUSEKEEPING_MANIFESTS] = FOR_MANIFESTS,
                                                           [HOUSEKEEPING_EXPIRY] = FOR_EXPIRY,
                                                           [HOUSEKEEPING_ORPHANS] = FOR_ORPHANS};

    return bits[type];
}
