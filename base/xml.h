/* Small XML documents as trees, over expat. Attributes are dropped. Readers accept NULL, so lookups can be
 * chained. */
#pragma once

#include "base/buffer.h"

struct xml {
    const char *name; /* without its namespace */
    const char *text; /* empty for an element that has children */
    struct xml *parent;
    struct xml *first;
    struct xml *last;
    struct xml *next;
};

/* STATUS_CORRUPT for a malformed or cut document, and for one that declares a DTD. */
enum status xml_parse(struct arena *arena, struct bytes text, const struct xml **root,
                      struct error *err) MUST_CHECK;

/* The first child of that name, and its text; or NULL. */
const struct xml *xml_child(const struct xml *parent, const char *name);
const char *xml_child_text(const struct xml *parent, const char *name);

/* The next sibling of the same name, or NULL. */
const struct xml *xml_next(const struct xml *element);

/* Appends <name>text</name>, with the text escaped. */
void xml_add_element(struct buffer *out, const char *name, const char *text);
