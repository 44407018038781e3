/* What operators have set through the API: catalogs and pauses. */
#pragma once

#include "state/state.h"

/* `properties` is JSON text; NULL removes the catalog. */
enum status catalog_row_save(struct database *state, const char *name, const char *properties,
                             struct error *err) MUST_CHECK;

typedef enum status catalog_row_visitor(void *context, const char *name, const char *properties,
                                        struct error *err);
enum status catalog_rows_read(struct database *state, catalog_row_visitor *visit, void *context,
                              struct error *err) MUST_CHECK;

struct pause_row {
    const char *scope;
    int64_t until_ms;
    const char *reason; /* or NULL */
};

/* Also removes the pauses that have ended, which may include this one. */
enum status pause_row_save(struct database *state, const struct pause_row *pause,
                           struct error *err) MUST_CHECK;

typedef void pause_row_visitor(void *context, const struct pause_row *pause);
enum status pause_rows_read(struct database *state, pause_row_visitor *visit, void *context,
                            struct error *err) MUST_CHECK;
