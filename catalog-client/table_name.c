#include "catalog-client/table_name.h"

#include "base/map.h"
#include "base/text.h"
#include "storage/storage.h"

uint64_t catalog_version_of(const char *metadata_location)
{
    struct arena arena = {0};
    uint64_t hash = hash_bytes(bytes_of_text(storage_canonical(&arena, metadata_location)), 0);

    arena_release(&arena);
    return hash == NO_VERSION ? 1 : hash;
}

const char *table_name_text(struct arena *arena, struct table_name name)
{
    return arena_printf(arena, "%s.%s", text_replace(arena, name.namespace, NAMESPACE_SEPARATOR, '.'),
                        name.table);
}
