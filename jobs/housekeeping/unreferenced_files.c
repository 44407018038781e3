#include "jobs/housekeeping/unreferenced_files.h"

#include "base/clock.h"
#include "base/text.h"
#include "formats/iceberg/locations.h"

#include <stdlib.h>
#include <strings.h>

/* Java refuses a commit from a clock that is further behind. */
#define CLOCK_SKEW_MS MINUTE_MS
#define CHECKSUM_SUFFIX ".crc"

enum {
    FLINK_JOB_ID_DIGITS = 32,
    MIN_FLINK_DASHES = 4,
    START_BYTES = 4 * KIB
};

static const char *name_of(const char *path)
{
    return strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
}

static bool is_partition_folder(const struct table *table, const char *name)
{
    for (const struct partition_spec *spec = table->specs; spec < table->specs + table->spec_count; spec++) {
        for (size_t i = 0; i < spec->field_count; i++) {
            if (text_starts_with(name, spec->fields[i].name) && name[strlen(spec->fields[i].name)] == '=')
                return true;
        }
    }
    return false;
}

bool unreferenced_is_protected(const struct table *table, const char *path)
{
    for (const char *name = path, *slash;; name = slash + 1) {
        slash = strchr(name, '/');
        if ((*name == '_' || *name == '.') && !(slash && is_partition_folder(table, name)))
            return true;
        if (!slash)
            return text_equal(name, "version-hint.text");
    }
}

bool unreferenced_is_checksum(const char *uri)
{
    const char *name = name_of(uri);

    return *name == '.' && text_ends_with(name, CHECKSUM_SUFFIX) &&
           strlen(name) > 1 + strlen(CHECKSUM_SUFFIX) && !storage_is_remote(uri);
}

const char *unreferenced_checksummed_file(struct arena *arena, const char *uri)
{
    const char *name = name_of(uri);
    int name_size = (int)(strlen(name) - 1 - strlen(CHECKSUM_SUFFIX));

    return arena_printf(arena, "%.*s%.*s", (int)(name - uri), uri, name_size, name + 1);
}

/* "<job id>-<operator id>-<subtask>-<attempt>-<checkpoint>-<count>.avro" */
bool unreferenced_is_flink_manifest(const char *uri)
{
    const char *name = name_of(uri);
    size_t dashes = 0;

    if (!text_ends_with(name, ".avro") || strspn(name, "0123456789abcdef") != FLINK_JOB_ID_DIGITS ||
        name[FLINK_JOB_ID_DIGITS] != '-')
        return false;
    for (const char *at = name; *at; at++)
        dashes += *at == '-';
    return dashes >= MIN_FLINK_DASHES;
}

bool unreferenced_is_metadata(const char *uri)
{
    return text_ends_with(uri, ".metadata.json") || text_ends_with(uri, ".metadata.json.gz");
}

/* Writers put the UUID and the time near the top, which saves reading a long history. A member of such a
 * name further in, such as a property, would come after a second brace. Returns what follows the key, or "".
 */
static const char *early_member(const char *text, const char *key)
{
    const char *at = strstr(text, key);

    if (!at || *text != '{' || strcspn(text + 1, "{") < (size_t)(at - text))
        return "";
    at += strlen(key);
    return at + strspn(at, " \t\r\n:");
}

/* Whether the text begins a version of this table that is older than all in its metadata log. */
static bool begins_old_version(const struct table *table, const char *text)
{
    const char *uuid = early_member(text, "\"table-uuid\"");
    const struct json *oldest = json_at(json_get(table->json, "metadata-log"), 0);
    size_t size = strlen(table->uuid);
    char *end;
    int64_t updated_ms = strtoll(early_member(text, "\"last-updated-ms\""), &end, 10);
    bool is_same_table =
        *uuid == '"' && strncasecmp(uuid + 1, table->uuid, size) == 0 && uuid[1 + size] == '"';
    bool has_whole_time = *end == ',';

    return is_same_table && has_whole_time &&
           updated_ms < json_get_int64(oldest, "timestamp-ms", table->last_updated_ms);
}

static const char *logged_name(const struct json *entry)
{
    return json_get_text(entry, "metadata-file") ? name_of(json_get_text(entry, "metadata-file")) : "";
}

/* Whether the metadata file belongs to a line of commits that this catalog has not seen. A commit that failed
 * leaves a file that directly follows a version of the table, so one missing commit cannot be told from that.
 * A file that follows any other file belongs to another line, unless it is simply older than the metadata
 * log. */
static bool is_of_other_line(struct arena *arena, const struct table *table, const struct table *other)
{
    const struct json *own = json_get(table->json, "metadata-log"),
                      *log = json_get(other->json, "metadata-log");
    struct map *versions = map_in(arena);

    if (json_length(log) == 0)
        return false;
    const struct json *previous = json_at(log, json_length(log) - 1);

    map_put(arena, versions, bytes_of_text(name_of(table->metadata_location)), table);
    for (size_t i = 0; i < json_length(own); i++)
        map_put(arena, versions, bytes_of_text(logged_name(json_at(own, i))), table);
    if (map_find(versions, bytes_of_text(logged_name(previous))))
        return false;
    for (size_t i = 0; i < json_length(log); i++) {
        if (map_find(versions, bytes_of_text(logged_name(json_at(log, i)))))
            return true;
    }
    return json_get_int64(previous, "timestamp-ms", 0) > clock_after(table->last_updated_ms, CLOCK_SKEW_MS);
}

static bool is_in_own_folder(struct arena *arena, const struct table *table, const char *uri)
{
    return text_equal(storage_canonical(arena, uri),
                      storage_canonical(arena, location_of_metadata(arena, table, name_of(uri))));
}

static enum status check(struct arena *arena, const struct table *table, const struct listed_file *file,
                         struct error *err)
{
    struct table *other = NULL;
    struct bytes start;
    enum status status = storage_read_start(table->storage, arena, file->uri,
                                            (size_t)MIN(file->size, START_BYTES), &start, err);

    if (status == STATUS_NOT_FOUND)
        return STATUS_OK;
    TRY(status);
    if (begins_old_version(table, arena_strndup(arena, start.data, start.size)))
        return STATUS_OK;
    status = table_read(arena, table->storage, file->uri, &other, err);
    /* What is not even JSON is a writer's unfinished file. */
    if (status == STATUS_CORRUPT && !other && is_in_own_folder(arena, table, file->uri))
        return STATUS_OK;
    if (!other)
        return error_wrap(err, "cannot tell whether another table lies in this one's location");
    if (other->uuid && strcasecmp(other->uuid, table->uuid) == 0) {
        if (!is_of_other_line(arena, table, other))
            return STATUS_OK;
        return error_set(err, STATUS_UNSUPPORTED,
                         "%s is of commits to this table that its catalog does not have, whose files "
                         "would look like orphans; if no other catalog has the table and they are of "
                         "no use, remove their metadata files",
                         file->uri);
    }
    return error_set(err, STATUS_UNSUPPORTED,
                     "%s is the metadata of another table, %s, whose files would look like orphans; if that "
                     "table is gone for good, remove its metadata files",
                     file->uri, other->uuid ? other->uuid : "which has no UUID");
}

enum status unreferenced_check_metadata(const struct table *table, const struct listed_file *file,
                                        struct error *err)
{
    struct arena arena = {0};
    enum status status = check(&arena, table, file, err);

    arena_release(&arena);
    return status;
}
