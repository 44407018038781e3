/* The protocol lists one level of one namespace at a time, in no order, and cannot start at a name. So a
 * listing reads all pages and sorts them. It fails beyond 100,000 pages or 2,000,000 names. */
#include "catalog-client/rest/listing.h"

#include "base/blocking.h"
#include "base/text.h"
#include "base/url.h"
#include "catalog-client/rest/client.h"

enum {
    MAX_PAGES = 100000,
    MAX_NAMES = 2000000,
    MAX_LEVELS = 32,
    MAX_UNANSWERED = 4, /* namespaces in one listing; each may cost a time-out */
};

struct listing {
    struct rest_client *client;
    const struct rest_config *config;
    const char *url; /* ends where the paging parameters go */
    bool of_tables;
    struct arena *arena;
    struct strings names;
    int first_page_code; /* of the reply for the first page; 0 once a later page has been answered */
};

/* A listing of all tables, which goes on past the namespaces that fail. */
struct full_listing {
    struct rest_client *client;
    struct arena *arena;
    struct catalog_page *page;
    int unanswered;
};

/* NULL for anything but a list of texts. */
static const char *namespace_of(struct arena *arena, const struct json *levels)
{
    const char *joined = NULL;

    for (size_t i = 0; i < json_length(levels); i++) {
        const char *level = json_text(json_at(levels, i));

        if (!level || strchr(level, NAMESPACE_SEPARATOR))
            return NULL;
        joined = joined ? arena_printf(arena, "%s%c%s", joined, NAMESPACE_SEPARATOR, level) : level;
    }
    return joined;
}

/* Replaces *token by that of the next page, or by NULL. */
static enum status read_page(struct listing *listing, struct arena *scratch, const char **token,
                             struct error *err)
{
    const char *size = json_get_text(listing->config->properties, "rest-page-size");
    const char *size_part = size ? arena_printf(scratch, "pageSize=%s&", url_encode(scratch, size, "")) : "";
    struct rest_request request = {.url = arena_printf(scratch, "%s%spageToken=%s", listing->url, size_part,
                                                       url_encode(scratch, *token, ""))};
    struct http_reply reply;
    struct json *body;

    TRY(rest_call(listing->client, listing->config, scratch, request, &reply, err));
    listing->first_page_code = **token ? 0 : reply.code;
    TRY(rest_reply_json(listing->client, scratch, &reply, &body, err));

    const struct json *items = json_get(body, listing->of_tables ? "identifiers" : "namespaces");
    for (size_t i = 0; i < json_length(items); i++) {
        const struct json *item = json_at(items, i);
        const char *name = listing->of_tables ? json_get_text(item, "name") : namespace_of(scratch, item);
        if (name)
            strings_add(listing->arena, &listing->names, arena_strdup(listing->arena, name));
    }

    const char *next = json_get_text(body, "next-page-token");
    if (!next) /* as S3 Tables spells it */
        next = json_get_text(body, "nextPageToken");
    if (next && *next && text_equal(next, *token))
        return error_set(err, STATUS_UNAVAILABLE, "catalog %s repeats a page of a listing",
                         listing->client->name);
    *token = next && *next ? arena_strdup(listing->arena, next) : NULL;
    return STATUS_OK;
}

/* A name can come twice where the catalog changes between two pages. */
static void sort_distinct(struct strings *names)
{
    size_t kept = 0;

    strings_sort(names);
    for (size_t i = 0; i < names->count; i++) {
        if (kept == 0 || !text_equal(names->items[kept - 1], names->items[i]))
            names->items[kept++] = names->items[i];
    }
    names->count = kept;
}

static enum status too_long(const struct rest_client *client, struct error *err)
{
    return error_set(err, STATUS_UNAVAILABLE, "a listing of catalog %s does not end", client->name);
}

static enum status read_pages(struct listing *listing, struct error *err)
{
    const char *endpoint = listing->of_tables ? "GET " ENDPOINT_TABLES : "GET " ENDPOINT_NAMESPACES,
               *token = "";

    if (!rest_has_endpoint(listing->config, endpoint))
        return error_set(err, STATUS_UNSUPPORTED, "catalog %s does not offer %s", listing->client->name,
                         endpoint);
    for (int pages = 0; token; pages++) {
        if (pages >= MAX_PAGES || listing->names.count >= MAX_NAMES)
            return too_long(listing->client, err);
        struct arena scratch = {0};
        enum status status = read_page(listing, &scratch, &token, err);

        arena_release(&scratch);
        TRY(status);
    }
    sort_distinct(&listing->names);
    return STATUS_OK;
}

/* Catalogs with a single level ignore `parent`, and list the top level again. */
static bool is_child(const char *name, const char *parent)
{
    size_t levels = 1;

    for (const char *at = name; *at; at++)
        levels += *at == NAMESPACE_SEPARATOR;
    if (!parent)
        return true;
    return levels <= MAX_LEVELS && text_starts_with(name, parent) &&
           name[strlen(parent)] == NAMESPACE_SEPARATOR;
}

/* The parent has gone, or is closed to Sinter, or the catalog has a single level and says so. */
static bool means_no_children(int code)
{
    return code == 400 || code == 403 || code == 404 || code == 406 || code == 501;
}

static enum status add_children(struct rest_client *client, const struct rest_config *config,
                                struct arena *arena, const char *parent, struct strings *namespaces,
                                struct error *err)
{
    const char *text = parent ? rest_namespace_text(config, arena, parent) : "";
    struct listing listing = {.client = client, .config = config, .arena = arena};

    if (!text)
        return STATUS_OK;
    if (parent)
        listing.url = arena_printf(arena, "%s/namespaces?parent=%s&", config->base_url, text);
    else
        listing.url = arena_printf(arena, "%s/namespaces?", config->base_url);

    enum status status = read_pages(&listing, err);

    if (parent && means_no_children(listing.first_page_code))
        return STATUS_OK;
    TRY(status);
    for (size_t i = 0; i < listing.names.count; i++) {
        if (is_child(listing.names.items[i], parent))
            strings_add(arena, namespaces, listing.names.items[i]);
    }
    return STATUS_OK;
}

/* Notes the failure in `err` on the page. Returns it instead where the other namespaces would fail too. */
static enum status skip_failed_namespace(struct full_listing *full_listing, const char *namespace,
                                         struct error *err)
{
    struct catalog_page *page = full_listing->page;
    const struct rest_config *config;

    if (err->status != STATUS_UNAVAILABLE || blocking_is_interrupted())
        return err->status;
    error_wrap(err, "namespace %s", text_replace(full_listing->arena, namespace, NAMESPACE_SEPARATOR, '.'));
    if (outage_is_on(&full_listing->client->catalog.outage)) {
        if (++full_listing->unanswered > MAX_UNANSWERED)
            return err->status;
        /* The cheapest call tells a catalog that is down from one namespace that hangs. */
        TRY(rest_client_config(full_listing->client, true, &config, err));
    }
    if (!strings_contain(&page->unlisted, namespace))
        strings_add(full_listing->arena, &page->unlisted, namespace);
    if (!page->failure)
        page->failure = arena_strdup(full_listing->arena, err->message);
    return STATUS_OK;
}

/* With NULL for `full_listing`, the first failure ends the search. */
static enum status find_namespaces(struct rest_client *client, struct arena *arena,
                                   struct full_listing *full_listing, struct strings *namespaces,
                                   struct error *err)
{
    const struct rest_config *config;

    TRY(rest_client_config(client, false, &config, err));
    TRY(add_children(client, config, arena, NULL, namespaces, err));
    for (size_t i = 0; i < namespaces->count; i++) {
        if (namespaces->count >= MAX_NAMES)
            return too_long(client, err);
        enum status status = add_children(client, config, arena, namespaces->items[i], namespaces, err);

        if (status != STATUS_OK && full_listing)
            status = skip_failed_namespace(full_listing, namespaces->items[i], err);
        TRY(status);
    }
    sort_distinct(namespaces);
    return STATUS_OK;
}

enum status rest_list_namespaces(struct catalog *catalog, struct arena *arena, struct strings *namespaces,
                                 struct error *err)
{
    return find_namespaces(rest_client_of(catalog), arena, NULL, namespaces, err);
}

/* In a listing of all, a namespace that is closed to Sinter is no failure. */
static enum status add_tables(struct rest_client *client, struct arena *arena, struct table_name after,
                              bool skip_forbidden, struct catalog_page *page, struct error *err)
{
    struct listing listing = {.client = client, .of_tables = true, .arena = arena};

    TRY(rest_client_config(client, false, &listing.config, err));
    const char *text = rest_namespace_text(listing.config, arena, after.namespace);

    if (!text)
        return STATUS_OK;
    listing.url = arena_printf(arena, "%s/namespaces/%s/tables?", listing.config->base_url, text);

    enum status status = read_pages(&listing, err);
    bool is_gone = listing.first_page_code == 404, is_forbidden = listing.first_page_code == 403;

    if (is_gone || (is_forbidden && skip_forbidden))
        return STATUS_OK;
    TRY(status);
    for (size_t i = 0; i < listing.names.count; i++) {
        if (strcmp(listing.names.items[i], after.table) > 0)
            *ARENA_PUSH(arena, page->entries, page->count) =
                (struct catalog_entry){{after.namespace, listing.names.items[i]}, NO_VERSION};
    }
    return STATUS_OK;
}

enum status rest_list_tables(struct catalog *catalog, struct arena *arena, const char *namespace,
                             const struct table_name *after, size_t limit, struct catalog_page *page,
                             struct error *err)
{
    struct table_name start = after ? *after : (struct table_name){"", ""};
    struct rest_client *client = rest_client_of(catalog);
    struct full_listing full_listing = {client, arena, page, 0};
    struct strings all = {0};

    (void)limit;
    if (namespace)
        return add_tables(client, arena, (struct table_name){namespace, start.table}, false, page, err);
    TRY(find_namespaces(client, arena, &full_listing, &all, err));
    for (size_t i = 0; i < all.count; i++) {
        int order = strcmp(all.items[i], start.namespace);
        struct table_name from = {all.items[i], order == 0 ? start.table : ""};

        if (page->count >= MAX_NAMES)
            return too_long(client, err);
        if (order >= 0 && add_tables(client, arena, from, true, page, err) != STATUS_OK)
            TRY(skip_failed_namespace(&full_listing, all.items[i], err));
    }
    if (page->unlisted.count > 1)
        page->failure = arena_printf(arena, "%zu namespaces failed; the first is %s", page->unlisted.count,
                                     page->failure);
    return STATUS_OK;
}
