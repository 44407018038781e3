/* AWS's shared credentials and config files. */
#include "base/aws/providers.h"

#include "base/files.h"
#include "base/text.h"

#include <stdlib.h>

const char *aws_environment(const char *name)
{
    const char *value = getenv(name);

    return value && *value ? value : NULL;
}

static char *trimmed(struct arena *arena, const char *text)
{
    struct bytes kept = text_trim(bytes_of_text(text));

    return arena_strndup(arena, kept.data, kept.size);
}

static char *read_shared_file(struct arena *arena, const char *variable, const char *name)
{
    const char *path = aws_environment(variable), *home = aws_environment("HOME");
    struct bytes content;
    struct error ignored;

    if (!path && home)
        path = arena_printf(arena, "%s/.aws/%s", home, name);
    if (!path || files_read(arena, path, 16 * MIB, &content, &ignored) != STATUS_OK)
        return NULL;
    content = text_without_bom(content);
    return arena_strndup(arena, content.data, content.size);
}

/* The config file writes [profile NAME], except that the default profile may go without the word. */
static bool names_profile(struct arena *arena, char *heading, const char *profile, bool prefixed)
{
    const char *name = trimmed(arena, strsep(&heading, "]"));

    if (prefixed && text_starts_with(name, "profile "))
        return text_equal(trimmed(arena, name + strlen("profile ")), profile);
    return text_equal(name, profile) && (!prefixed || text_equal(name, "default"));
}

static const char *find_setting(struct arena *arena, char *text, const char *profile, bool prefixed,
                                const char *name)
{
    const char *found = NULL;
    bool inside = false;
    size_t outer_indent = SIZE_MAX;

    for (char *line; (line = strsep(&text, "\n"));) {
        size_t indent = strspn(line, " \t\r");

        line += indent;
        if (*line == '[') {
            inside = names_profile(arena, line + 1, profile, prefixed);
            outer_indent = SIZE_MAX;
        } else if (inside && !strchr("#;", *line) && indent <= outer_indent) {
            /* A line that is indented further belongs to the setting above it. */
            outer_indent = indent;
            if (text_equal(trimmed(arena, strsep(&line, "=")), name) && line)
                found = trimmed(arena, line);
        }
    }
    return found && *found ? found : NULL;
}

static bool has_section(struct arena *arena, char *text, const char *profile, bool prefixed)
{
    for (char *line; (line = strsep(&text, "\n"));) {
        line += strspn(line, " \t\r");
        if (*line == '[' && names_profile(arena, line + 1, profile, prefixed))
            return true;
    }
    return false;
}

static char *read_credentials_file(struct arena *arena)
{
    return read_shared_file(arena, "AWS_SHARED_CREDENTIALS_FILE", "credentials");
}

static char *read_config_file(struct arena *arena)
{
    return read_shared_file(arena, "AWS_CONFIG_FILE", "config");
}

bool aws_profile_exists(struct arena *arena, const char *profile)
{
    return has_section(arena, read_credentials_file(arena), profile, false) ||
           has_section(arena, read_config_file(arena), profile, true);
}

const char *aws_profile_setting(struct arena *arena, const char *profile, const char *name)
{
    if (!profile)
        profile = aws_environment("AWS_PROFILE");
    if (!profile)
        profile = "default";

    const char *found = find_setting(arena, read_credentials_file(arena), profile, false, name);
    if (found)
        return found;
    return find_setting(arena, read_config_file(arena), profile, true, name);
}

const char *aws_default_region(struct arena *arena, const char *profile)
{
    const char *region = aws_environment("AWS_REGION");

    if (!region)
        region = aws_environment("AWS_DEFAULT_REGION");
    return region ? region : aws_profile_setting(arena, profile, "region");
}
