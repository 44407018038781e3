/* Calls to a running server. A refusal is a failure, with the server's message. */
#pragma once

#include "base/http_client.h"
#include "cli/command.h"

#define API "/api/v1"

extern const struct flag server_flags[];  /* of every command that calls the server */
extern const struct flag catalog_flags[]; /* of those that name a table */
extern const struct flag retry_flags[];   /* of those whose calls are retried */

struct call {
    const char *method; /* NULL for GET */
    const char *path;   /* with its query, and encoded */
    const struct json *json;
    struct bytes body; /* in place of `json` */
    const char *content_type;
    const char *accept;
    const char *key;                    /* an Idempotency-Key */
    const struct file_part *reply_file; /* takes the body, however long the server needs to begin it */

    /* Set it only if the call is harmless to repeat. It is then retried for --retry-for while the server is
     * busy or has gone away. A server that has never answered is not waited for. */
    bool may_retry;
};

/* reply->code is set after a refusal too, and is 0 where no reply came. */
enum status call_send(struct invocation *invocation, struct arena *arena, const struct call *call,
                      struct http_reply *reply, struct error *err) MUST_CHECK;

/* The reply must be a JSON object. */
enum status call_json(struct invocation *invocation, struct arena *arena, const struct call *call,
                      struct json **reply, struct error *err) MUST_CHECK;
enum status call_parse(struct arena *arena, const struct http_reply *reply, struct json **json,
                       struct error *err) MUST_CHECK;

struct listing {
    const char *path;
    struct buffer *query; /* or NULL */
    const char *member;   /* that has the items */
    int64_t limit;        /* 0 for all */

    /* The item, and whatever is put in the arena, last until the next page. */
    void (*visit)(void *context, struct arena *arena, const struct json *item);
    void *context;
    bool more; /* set where the limit has left items out */
};

/* Goes through all the pages. */
enum status call_list(struct invocation *invocation, struct listing *listing, struct error *err) MUST_CHECK;

/* Appends the items as a JSON array, and visits none. */
enum status call_list_json(struct invocation *invocation, struct listing *listing, struct buffer *out,
                           struct error *err) MUST_CHECK;

/* Adds the flag to a query, or to a body, under its own name and if it was given. */
void pass_in_query(const struct invocation *invocation, const char *flag, struct buffer *query);
void pass_text(const struct invocation *invocation, const char *flag, struct json *body);
void pass_switch(const struct invocation *invocation, const char *flag, struct json *body);

/* Prints a reply, for --json. */
void print_reply(const struct json *reply);

/* Prints the whole list as the one member of an object, for --json. */
enum status print_list(struct invocation *invocation, struct listing *listing, struct error *err) MUST_CHECK;

/* A member that is text, or "". */
const char *text_in(const struct json *object, const char *key);
long long count_in(const struct json *object, const char *key);

/* A member that is a time, to the second; "" for none. */
const char *time_in(struct arena *arena, const struct json *object, const char *key);
