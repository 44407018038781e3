#include "base/xml.h"

#include "base/text.h"

#include <expat.h>
#include <limits.h>
#include <stdlib.h>

struct builder {
    struct arena *arena;
    XML_Parser parser;
    struct xml *root;
    struct xml *open;
    struct buffer text;
};

static void begin_element(void *context, const char *name, const char **attributes)
{
    struct builder *builder = context;
    struct xml *element = ARENA_NEW(builder->arena, struct xml);
    struct xml *parent = builder->open;
    const char *colon = strrchr(name, ':');

    (void)attributes;
    *element = (struct xml){arena_strdup(builder->arena, colon ? colon + 1 : name), "", .parent = parent};
    if (parent) {
        if (parent->last)
            parent->last->next = element;
        else
            parent->first = element;
        parent->last = element;
    } else {
        builder->root = element;
    }
    builder->open = element;
    builder->text.size = 0;
}

static void end_element(void *context, const char *name)
{
    struct builder *builder = context;

    (void)name;
    if (!builder->open->first && builder->text.size)
        builder->open->text = arena_strndup(builder->arena, builder->text.data, builder->text.size);
    builder->open = builder->open->parent;
}

static void add_text(void *context, const char *text, int size)
{
    buffer_add(&((struct builder *)context)->text, text, (size_t)size);
}

static void refuse_dtd(void *context, const char *name, const char *system, const char *public, int internal)
{
    (void)name, (void)system, (void)public, (void)internal;
    XML_StopParser(((struct builder *)context)->parser, XML_FALSE);
}

enum status xml_parse(struct arena *arena, struct bytes text, const struct xml **root, struct error *err)
{
    struct builder builder = {.arena = arena, .parser = XML_ParserCreate(NULL)};
    enum status status = STATUS_OK;

    if (!builder.parser)
        abort();
    /* S3 keeps a slow reply alive with spaces, which XML does not allow before its declaration. */
    text = text_trim(text);
    XML_SetUserData(builder.parser, &builder);
    XML_SetElementHandler(builder.parser, begin_element, end_element);
    XML_SetCharacterDataHandler(builder.parser, add_text);
    XML_SetStartDoctypeDeclHandler(builder.parser, refuse_dtd);
    if (XML_Parse(builder.parser, (const char *)text.data, (int)MIN(text.size, INT_MAX), 1) != XML_STATUS_OK)
        status =
            error_set(err, STATUS_CORRUPT, "bad XML: %s", XML_ErrorString(XML_GetErrorCode(builder.parser)));
    XML_ParserFree(builder.parser);
    buffer_free(&builder.text);
    *root = status == STATUS_OK ? builder.root : NULL;
    return status;
}

static const struct xml *first_named(const struct xml *element, const char *name)
{
    while (element && !text_equal(element->name, name))
        element = element->next;
    return element;
}

const struct xml *xml_child(const struct xml *parent, const char *name)
{
    return parent ? first_named(parent->first, name) : NULL;
}

const char *xml_child_text(const struct xml *parent, const char *name)
{
    const struct xml *child = xml_child(parent, name);

    return child ? child->text : NULL;
}

const struct xml *xml_next(const struct xml *element)
{
    return first_named(element->next, element->name);
}

void xml_add_element(struct buffer *out, const char *name, const char *text)
{
    buffer_printf(out, "<%s>", name);
    for (const uint8_t *at = (const uint8_t *)text; *at; at++) {
        /* A parser would turn a raw carriage return into a line feed. */
        if (*at < ' ' || strchr("<>&", *at))
            buffer_printf(out, "&#%d;", *at);
        else
            buffer_add_byte(out, *at);
    }
    buffer_printf(out, "</%s>", name);
}
