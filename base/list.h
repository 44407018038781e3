/* A doubly linked queue of links that are embedded in their owners. Zeroed means empty. Not locked. */
#pragma once

#include <stddef.h>

struct link {
    struct link *previous;
    struct link *next;
    struct list *list; /* NULL while in no list */
};

struct list {
    struct link *first;
    struct link *last;
    size_t count;
};

/* Does nothing to a link that is in no list. */
static inline void list_remove(struct link *link)
{
    struct list *list = link->list;

    if (!list)
        return;
    *(link->previous ? &link->previous->next : &list->first) = link->next;
    *(link->next ? &link->next->previous : &list->last) = link->previous;
    list->count--;
    *link = (struct link){0};
}

/* Moves the link to the end of the list, from wherever it was. */
static inline void list_append(struct list *list, struct link *link)
{
    list_remove(link);
    *link = (struct link){list->last, NULL, list};
    *(list->last ? &list->last->next : &list->first) = link;
    list->last = link;
    list->count++;
}

/* Puts a link that is in no list after another, or first for NULL. */
static inline void list_insert_after(struct list *list, struct link *before, struct link *link)
{
    *link = (struct link){before, before ? before->next : list->first, list};
    *(link->previous ? &link->previous->next : &list->first) = link;
    *(link->next ? &link->next->previous : &list->last) = link;
    list->count++;
}

static inline struct link *list_take_first(struct list *list)
{
    struct link *link = list->first;

    if (!link)
        return NULL;
    struct link *next = link->next;

    list_remove(link);
    list->first = next; /* as it is already, but a static analyser cannot tell */
    return link;
}
