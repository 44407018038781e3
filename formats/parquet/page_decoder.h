/* Turns a page's stored bytes into entries. For page_reader.c. */
#pragma once

#include "formats/parquet/page_reader.h"

struct page_decoder {
    struct page_reader *reader;
    const struct parquet_column *column;
    const struct column_match *match;
    bool has_dictionary;
};

/* Fills in the entries, which lie in the reader's memory. */
enum status page_decode(struct page_decoder *decoder, struct page *page, struct error *err) MUST_CHECK;
