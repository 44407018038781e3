#include "formats/iceberg/outside_folders.h"

#include "base/text.h"
#include "formats/iceberg/locations.h"

#include <limits.h>
#include <stdlib.h>

static bool is_hash_folder(const char *name, size_t size)
{
    return (size == 4 || size == 8) && strspn(name, "01") == size;
}

/* `folder` is canonical. */
static const char *key_of(struct arena *arena, const char *folder)
{
    char *key = arena_alloc(arena, strlen(folder) + 2), *end = key;

    for (const char *name = folder + strspn(folder, "/"); *name;) {
        size_t size = strcspn(name, "/");

        if (!is_hash_folder(name, size)) {
            *end++ = '/';
            end = mempcpy(end, name, size);
        }
        name += size + strspn(name + size, "/");
    }
    return text_replace(arena, key, '\n', ' ');
}

static const char *folder_of(struct arena *arena, const char *uri)
{
    const char *path = storage_canonical(arena, uri), *slash = strrchr(path, '/');

    return arena_strndup(arena, path, slash ? (size_t)(slash - path) : 0);
}

const char *folder_key_of_file(struct arena *arena, const char *uri)
{
    const char *folder = folder_of(arena, uri);
    char resolved[PATH_MAX];
    bool is_local = *folder == '/';

    return key_of(arena, is_local && realpath(folder, resolved) ? resolved : folder);
}

static bool covers(const struct outside_folders *set, const char *key)
{
    for (size_t i = 0; i < set->count; i++) {
        if (path_within(set->keys[i], key))
            return true;
    }
    return false;
}

/* Adds a key that lasts as long as the set, in place of those below it. */
static void insert(struct outside_folders *set, const char *key)
{
    size_t kept = 0;

    if (covers(set, key))
        return;
    for (size_t i = 0; i < set->count; i++) {
        if (!path_within(key, set->keys[i]))
            set->keys[kept++] = set->keys[i];
    }
    set->keys[kept] = key;
    set->count = kept + 1;
}

/* The length of the deepest folder that both keys lie in. */
static size_t common_size(const char *a, const char *b)
{
    size_t size = 0;

    for (size_t i = 0; a[i] && a[i] == b[i]; i++)
        size = a[i] == '/' ? i : size;
    return size;
}

/* Replaces the two keys that are closest by the folder that holds both. */
static void shrink(struct outside_folders *set)
{
    const char *closest = "";
    size_t longest = 0;

    for (size_t i = 0; i < set->count; i++) {
        for (size_t j = 0; j < i; j++) {
            size_t size = common_size(set->keys[i], set->keys[j]);

            if (size > longest) {
                longest = size;
                closest = set->keys[i];
            }
        }
    }
    insert(set, arena_strndup(set->arena, closest, longest));
}

static void add_key(struct outside_folders *set, const char *key)
{
    if (covers(set, key))
        return;
    insert(set, arena_strdup(set->arena, key));
    if (set->count > MAX_OUTSIDE_FOLDERS)
        shrink(set);
}

/* The fast path, which decides for nearly every file and allocates nothing. */
static bool is_plainly_inside(const char *uri, const char *location)
{
    const char *rest = path_within(location, uri);

    return rest && !strstr(rest, "..");
}

void outside_folders_add_file(struct outside_folders *set, const char *uri)
{
    struct arena scratch = {0};

    if (is_plainly_inside(uri, set->location) || location_is_inside(uri, set->location))
        return;
    /* Following links asks the disk, so it is done only for a folder that is new as it is spelled. */
    if (!covers(set, key_of(&scratch, folder_of(&scratch, uri))))
        add_key(set, folder_key_of_file(&scratch, uri));
    arena_release(&scratch);
}

const char *outside_folders_text(const struct outside_folders *set)
{
    if (set->count == 0)
        return NULL;
    struct buffer *text = buffer_in(set->arena);

    for (size_t i = 0; i < set->count; i++)
        buffer_printf(text, "%s\n", set->keys[i]);
    return buffer_text(text);
}

void outside_folders_add_text(struct outside_folders *set, const char *text)
{
    struct arena scratch = {0};

    for (const char *end; text && (end = strchr(text, '\n')); text = end + 1)
        add_key(set, arena_strndup(&scratch, text, (size_t)(end - text)));
    arena_release(&scratch);
}
