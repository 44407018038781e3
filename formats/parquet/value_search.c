#include "formats/parquet/value_search.h"

#include "formats/parquet/page_reader.h"

struct search {
    values_visitor *visit;
    void *context;
};

static enum status visit_page(void *context, const struct page *page, struct error *err)
{
    const struct search *search = context;

    (void)err;
    if (!page->entries.indices)
        search->visit(search->context, &page->entries.values);
    return STATUS_OK;
}

enum status parquet_visit_values(struct arena *arena, const char *path, struct parquet_footer *footer,
                                 size_t leaf, values_visitor *visit, void *context, struct error *err)
{
    struct page_reader reader = {.max_bytes = MAX_READ_PAGE_BYTES};
    struct parquet_layout layout;
    struct parquet_source source;
    enum status status = parquet_source_as_stored(arena, &source, path, footer, &layout, err);

    for (size_t i = 0; status == STATUS_OK && i < source.group_count; i++) {
        struct parquet_slice whole = {&source.groups[i], 0, source.groups[i].row_count};

        status = page_reader_visit(&reader, &layout.columns[leaf], &whole, visit_page,
                                   &(struct search){visit, context}, err);
    }
    page_reader_free(&reader);
    return status;
}
