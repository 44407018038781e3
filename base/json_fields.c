#include "base/json_fields.h"

#include "base/text.h"

enum status json_check_fields(const struct json *body, const char *const *known, struct error *err)
{
    if (json_kind(body) != JSON_OBJECT)
        return error_set(err, STATUS_INVALID, "the body must be a JSON object");
    for (struct json_member member = {0}; json_next(body, &member);)
        TRY(text_check_word("field", member.key, known, err));
    return STATUS_OK;
}

static size_t count_members(const struct json *value)
{
    size_t count = 0;

    for (struct json_member member = {0}; json_next(value, &member);)
        count += 1 + count_members(member.value);
    for (size_t i = 0; i < json_length(value); i++)
        count += count_members(json_at(value, i));
    return count;
}

/* The tree keeps one member for each name, while the text has a colon for each time that a name is written.
 */
enum status json_check_no_repeats(struct bytes text, const struct json *body, struct error *err)
{
    size_t colons = 0;
    bool quoted = false;

    for (size_t i = 0; i < text.size; i += text.data[i] == '\\' ? 2 : 1) {
        quoted ^= text.data[i] == '"';
        colons += !quoted && text.data[i] == ':';
    }
    if (colons != count_members(body))
        return error_set(err, STATUS_INVALID, "the body has a field twice");
    return STATUS_OK;
}

enum status json_read_bool(const struct json *body, const char *key, bool *value, struct error *err)
{
    const struct json *member = json_get(body, key);
    bool given = false;

    /* json_get() does not tell a null from a missing member, and a null is refused. */
    for (struct json_member each = {0}; json_next(body, &each);)
        given |= text_equal(each.key, key);
    if (given && json_kind(member) != JSON_BOOLEAN)
        return error_set(err, STATUS_INVALID, "%s must be true or false", key);
    if (member)
        *value = json_is_true(member);
    return STATUS_OK;
}

enum status json_read_text(const struct json *body, const char *key, const char **text, struct error *err)
{
    const struct json *member = json_get(body, key);

    if (member && !json_text(member))
        return error_set(err, STATUS_INVALID, "%s must be a string", key);
    if (member)
        *text = json_text(member);
    return STATUS_OK;
}

enum status json_read_choice(const struct json *body, const char *key, const char *const *choices,
                             const char **text, struct error *err)
{
    TRY(json_read_text(body, key, text, err));
    return json_get(body, key) ? text_check_word(key, *text, choices, err) : STATUS_OK;
}
