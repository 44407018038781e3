#include "base/machine_memory.h"

#include "base/arena.h"
#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>

/* The files of /proc and /sys state no size, so they are read as streams. One that is missing has no lines.
 */
static struct strings read_lines(struct arena *arena, const char *path)
{
    struct strings lines = {0};
    FILE *file = fopen(path, "re");
    char *line = NULL;
    size_t capacity = 0;

    if (!file)
        return lines;
    while (getline(&line, &capacity, file) > 0)
        strings_add(arena, &lines, arena_strndup(arena, line, strcspn(line, "\n")));
    free(line);
    fclose(file);
    return lines;
}

static struct strings split(struct arena *arena, const char *text, const char *separator)
{
    struct strings parts = {0};

    for (char *rest = arena_strdup(arena, text); rest;)
        strings_add(arena, &parts, strsep(&rest, separator));
    return parts;
}

static bool names_memory(struct arena *arena, const char *comma_separated)
{
    struct strings names = split(arena, comma_separated, ",");

    return strings_contain(&names, "memory");
}

static int64_t physical_bytes(struct arena *arena, const char *root)
{
    static const char key[] = "MemTotal:";
    struct strings lines = read_lines(arena, arena_printf(arena, "%s/proc/meminfo", root));

    for (size_t i = 0; i < lines.count; i++) {
        if (!text_starts_with(lines.items[i], key))
            continue;
        int64_t kib = strtoll(lines.items[i] + strlen(key), NULL, 10);

        if (kib > 0 && kib < INT64_MAX / KIB)
            return kib * KIB;
    }
    return INT64_MAX;
}

/* Lines are "ID:CONTROLLERS:PATH", and version 2's has no controllers; see cgroups(7). */
static const char *own_group(struct arena *arena, const char *root, bool is_v2)
{
    struct strings lines = read_lines(arena, arena_printf(arena, "%s/proc/self/cgroup", root));

    for (size_t i = 0; i < lines.count; i++) {
        char *path = arena_strdup(arena, lines.items[i]);

        strsep(&path, ":");
        const char *controllers = strsep(&path, ":");

        if (path && (is_v2 ? !*controllers : names_memory(arena, controllers)))
            return path;
    }
    return "/";
}

/* The kernel writes a space in a mount's paths as \040, and likewise tabs, newlines and backslashes. */
static const char *unescaped(struct arena *arena, const char *path)
{
    char *plain = arena_strdup(arena, path), *out = plain;

    while (*path) {
        bool is_escape = *path == '\\' && strspn(path + 1, "01234567") >= 3;

        if (is_escape) {
            *out++ = (char)strtol(arena_strndup(arena, path + 1, 3), NULL, 8);
            path += strlen("\\040");
        } else {
            *out++ = *path++;
        }
    }
    *out = '\0';
    return plain;
}

/* A container's mount may show only the groups from its own down. */
static const char *below_mount(const char *group, const char *mounted_group)
{
    size_t size = text_equal(mounted_group, "/") ? 0 : strlen(mounted_group);
    bool is_within = strncmp(group, mounted_group, size) == 0 && (!group[size] || group[size] == '/');

    return is_within && !text_starts_with(group, "/..") ? group + size : "";
}

/* The lowest limit of the group and those above it. "max" is no number, and so no limit. */
static int64_t min_limit(struct arena *arena, const char *mount_point, const char *group, const char *file)
{
    char *path = arena_strdup(arena, group);
    int64_t min_bytes = INT64_MAX;

    for (char *end = path + strlen(path); end; end = strrchr(path, '/')) {
        int64_t bytes;

        *end = '\0';
        struct strings lines = read_lines(arena, arena_printf(arena, "%s%s/%s", mount_point, path, file));

        if (lines.count > 0 && text_to_int64(lines.items[0], &bytes) && bytes > 0)
            min_bytes = MIN(min_bytes, bytes);
    }
    return min_bytes;
}

/* A line is "ID PARENT DEVICE ROOT MOUNT-POINT ... - TYPE SOURCE OPTIONS"; see proc(5). */
static int64_t limit_in_mount(struct arena *arena, const char *root, const char *line)
{
    const char *tail = strstr(line, " - ");
    struct strings place = split(arena, line, " "),
                   kind = split(arena, tail ? tail + strlen(" - ") : "", " ");

    if (place.count < 5 || kind.count < 3)
        return INT64_MAX;
    bool is_v2 = text_equal(kind.items[0], "cgroup2");
    bool is_v1_memory = text_equal(kind.items[0], "cgroup") && names_memory(arena, kind.items[2]);

    if (!is_v2 && !is_v1_memory)
        return INT64_MAX;
    const char *mount_point = arena_printf(arena, "%s%s", root, unescaped(arena, place.items[4]));
    const char *group = below_mount(own_group(arena, root, is_v2), unescaped(arena, place.items[3]));

    if (!is_v2)
        return min_limit(arena, mount_point, group, "memory.limit_in_bytes");
    int64_t killed_at = min_limit(arena, mount_point, group, "memory.max"),
            throttled_at = min_limit(arena, mount_point, group, "memory.high");

    return MIN(killed_at, throttled_at);
}

struct machine_memory machine_memory_read(const char *root)
{
    struct arena arena = {0};
    struct machine_memory memory = {physical_bytes(&arena, root), false};
    struct strings mounts = read_lines(&arena, arena_printf(&arena, "%s/proc/self/mountinfo", root));

    for (size_t i = 0; i < mounts.count; i++) {
        int64_t bytes = limit_in_mount(&arena, root, mounts.items[i]);

        if (bytes < memory.bytes)
            memory = (struct machine_memory){bytes, true};
    }
    arena_release(&arena);
    return memory;
}
