#include "formats/iceberg/locations.h"

#include "base/text.h"
#include "formats/iceberg/name_mapping.h"

#include <murmurhash.h>
#include <stdio.h>
#include <strings.h>

#define UUID_FORMAT "%*8[0-9a-f]-%*4[0-9a-f]-%*4[0-9a-f]-%*4[0-9a-f]-%*12[0-9a-f]"

/* Leaves room for the rest of a path within what a file system and an object store allow. */
enum {
    MAX_PARTITION_PATH_BYTES = 600
};

static const char *folder(struct arena *arena, const struct table *table, const char *configured,
                          const char *usual)
{
    if (!configured)
        return arena_printf(arena, "%s/%s", table->location, usual);

    size_t size = strlen(configured);
    while (size > 0 && configured[size - 1] == '/')
        size--;
    return arena_strndup(arena, configured, size);
}

const char *location_of_metadata(struct arena *arena, const struct table *table, const char *name)
{
    return arena_printf(arena, "%s/%s",
                        folder(arena, table, table_property(table, "write.metadata.path", NULL), "metadata"),
                        name);
}

static bool is_on(const struct table *table, const char *key, const char *fallback)
{
    return strcasecmp(table_property(table, key, fallback), "true") == 0;
}

/* Twenty bits of the name's hash, as folders, spread a table's files over an object store's key space.
 * The folders have 4, 4, 4 and 8 binary digits. */
static void add_hash_folders(struct buffer *out, const char *name)
{
    uint32_t hash;

    lmmh_x86_32(name, (unsigned)strlen(name), 0, &hash);
    for (int bit = 19; bit >= 0; bit--) {
        buffer_add_text(out, bit % 4 == 3 && bit > 3 ? "/" : "");
        buffer_add_byte(out, (hash >> bit) & 1 ? '1' : '0');
    }
}

/* "/db/table", which keeps apart the tables that share one data folder. */
static const char *last_two_folders(const char *location)
{
    const char *last = strrchr(location, '/');
    const char *before = last ? memrchr(location, '/', (size_t)(last - location)) : NULL;

    if (before && before + 1 != last)
        return before;
    return last ? last : "";
}

const char *location_of_data_folder(struct arena *arena, const struct table *table)
{
    bool hashed = is_on(table, "write.object-storage.enabled", "false");
    const char *old_name = table_property(table, "write.folder-storage.path", NULL);
    const char *older_name = hashed ? table_property(table, "write.object-storage.path", old_name) : old_name;

    return folder(arena, table, table_property(table, "write.data.path", older_name), "data");
}

const char *location_of_data(struct arena *arena, const struct table *table, struct bytes partition,
                             const char *name)
{
    bool hashed = is_on(table, "write.object-storage.enabled", "false");
    const char *base = location_of_data_folder(arena, table);
    struct buffer *out = buffer_in(arena);
    struct buffer *folders = buffer_in(arena);

    buffer_add_text(out, base);
    if (hashed) {
        add_hash_folders(out, name);
        buffer_add_text(out,
                        text_starts_with(base, table->location) ? "" : last_two_folders(table->location));
    }
    if (!hashed || is_on(table, "write.object-storage.partitioned-paths", "true"))
        partition_format(folders, table_spec(table, partition_key_spec_id(partition)), partition, true);
    if (folders->size > 0 && folders->size <= MAX_PARTITION_PATH_BYTES)
        buffer_printf(out, "/%s", buffer_text(folders));
    buffer_printf(out, "/%s", name);
    return buffer_text(out);
}

/* Some readers decode a path before they resolve it. */
static bool has_dot_segment(struct arena *arena, const char *path)
{
    const char *decoded = text_percent_decode(arena, bytes_of_text(path), false);
    const char *steps = arena_printf(arena, "%s/", decoded ? decoded : path);

    return strstr(steps, "/../") || strstr(steps, "/./");
}

bool location_is_inside(const char *uri, const char *folder)
{
    struct arena arena = {0};
    const char *path = storage_canonical(&arena, uri), *base = storage_canonical(&arena, folder);
    size_t size = strlen(base);

    while (size > 0 && base[size - 1] == '/')
        size--;
    bool is_below = *base && strncmp(path, base, size) == 0 && path[size] == '/';
    bool has_name = is_below && path[size + strspn(path + size, "/")] != '\0';
    bool inside = has_name && !has_dot_segment(&arena, path + size);

    arena_release(&arena);
    return inside;
}

/* Iceberg's libraries name a file "00000-12-UUID...", Trino "20260304_101500_00001_abcde-UUID.parquet", and
 * Sinter "UUID-0123abcd-00000.parquet". */
static bool is_named_by_iceberg_writer(const char *path)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    int matched = 0;

    (void)sscanf(name, "%*[0-9]-%*[0-9]-" UUID_FORMAT "%n", &matched);
    if (!matched)
        (void)sscanf(name, "%*8[0-9]_%*6[0-9]_%*5[0-9]_%*5[0-9a-z]-" UUID_FORMAT "%n", &matched);
    if (!matched)
        (void)sscanf(name, UUID_FORMAT "-%*8[0-9a-f]-%*[0-9].parquet%n", &matched);
    return matched > 0;
}

bool location_may_be_imported(const struct table *table, const char *uri)
{
    return table_property(table, NAME_MAPPING_PROPERTY, NULL) && !is_named_by_iceberg_writer(uri);
}

bool location_is_own(const struct table *table, const char *uri)
{
    struct arena arena = {0};
    bool own = location_is_inside(uri, table->location) ||
               location_is_inside(uri, location_of_metadata(&arena, table, "")) ||
               (location_is_inside(uri, location_of_data_folder(&arena, table)) &&
                !location_may_be_imported(table, uri));

    arena_release(&arena);
    return own;
}
