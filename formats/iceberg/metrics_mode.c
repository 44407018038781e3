#include "formats/iceberg/metrics_mode.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum status metrics_mode_parse(const char *text, struct metrics_mode *mode, struct error *err)
{
    char *end = NULL;
    long length = 0;

    if (strncasecmp(text, "truncate(", strlen("truncate(")) == 0)
        length = strtol(text + strlen("truncate("), &end, 10);

    if (strcasecmp(text, "none") == 0)
        *mode = (struct metrics_mode){METRICS_NONE, 0};
    else if (strcasecmp(text, "counts") == 0)
        *mode = (struct metrics_mode){METRICS_COUNTS, 0};
    else if (strcasecmp(text, "full") == 0)
        *mode = (struct metrics_mode){METRICS_BOUNDS, SIZE_MAX};
    else if (length > 0 && text_equal(end, ")"))
        *mode = (struct metrics_mode){METRICS_BOUNDS, (size_t)length};
    else
        return error_set(err, STATUS_INVALID, "\"%s\" is not none, counts, truncate(N) or full", text);
    return STATUS_OK;
}
