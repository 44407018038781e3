/* A temporary copy of a file, for a reader that lacks one of its codecs, encodings or forms of schema. It has
 * the same row groups and values, and no statistics or indexes. Only one page is in memory at a time. */
#pragma once

#include "base/cancel.h"
#include "formats/parquet/footer.h"

enum column_action {
    ACTION_COPY,
    ACTION_RECODE, /* into plain or dictionary pages in LZ4_RAW */
    ACTION_OMIT,   /* the column stays in the schema, and reading it fails */
};

struct transcoding {
    const char *from;
    struct parquet_footer *footer;     /* its tree is the copy's schema */
    const enum column_action *actions; /* by leaf */
    const char *to;                    /* a new file, which the caller removes even after a failure */
    struct cancel *cancel;
    int64_t max_bytes; /* of the copy */
};

/* Gives the copy's size. Fails as page_reader_visit() does, and with STATUS_OVERLOADED and a size above
 * max_bytes before it writes more than that. */
enum status parquet_transcode(struct arena *arena, const struct transcoding *transcoding, int64_t *size,
                              struct error *err) MUST_CHECK;
