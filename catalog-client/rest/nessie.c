#include "catalog-client/rest/nessie.h"

#include "base/text.h"
#include "formats/iceberg/commit.h"

static bool is_nessie(const struct rest_config *config)
{
    return text_equal(json_get_text(config->properties, "nessie.is-nessie-catalog"), "true");
}

/* Nessie before 0.101.1 ignores the requirement that a table has no snapshot. A writer that loaded the empty
 * table, however long ago, would undo Sinter's commit and leave the marks that call its rows flushed. */
const char *nessie_commit_refusal(const struct rest_config *config, const struct table *table)
{
    if (table->current || !is_nessie(config))
        return NULL;
    /* Nessie does not tell its version, but lists this endpoint since 0.103.0. */
    if (rest_has_endpoint(config, "HEAD " ENDPOINT_TABLE))
        return NULL;
    return "the table has no snapshot, and this Nessie may let another writer's first commit undo "
           "Sinter's; write to the table with an engine first, or upgrade Nessie to 0.103.0 or later";
}

/* Nessie makes a new snapshot's schema the current one, which would undo a change made since the load. */
void nessie_adapt_commit(const struct table *base, struct json *request)
{
    if (table_is_in_nessie(base))
        json_remove(commit_snapshot(request), "schema-id");
}

/* A proxy may answer for the configuration, but each table's properties still come from Nessie. */
bool nessie_hides_history(const struct rest_config *config, const struct table *table)
{
    return is_nessie(config) || table_is_in_nessie(table);
}
