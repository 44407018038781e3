/* Dropping a table, with or without its files. */
#include "service/iceberg-rest/call.h"

#include "base/budget.h"
#include "base/reservation.h"
#include "base/units.h"
#include "catalog-client/rest/relay.h"
#include "formats/iceberg/purge.h"
#include "jobs/housekeeping/shared_files.h"

#define NOT_PURGED "the table can be dropped, but not purged"

enum {
    FILES_PER_REMOVAL = 1000,
    SHARE_OF_MEMORY = 32, /* the list of files may take this fraction of memory-limit */
};

struct removal {
    const struct storage *storage;
    struct arena arena; /* of the batch */
    struct strings batch;
    bool failed;
    struct error last_failure;
};

static void remove_batch(struct removal *removal)
{
    const char **problems = ARENA_ARRAY(&removal->arena, const char *, removal->batch.count);

    if (removal->batch.count > 0)
        removal->failed |=
            storage_remove_many(removal->storage, &removal->arena, removal->batch.items, removal->batch.count,
                                problems, &removal->last_failure) != STATUS_OK;
    arena_release(&removal->arena);
    removal->batch = (struct strings){0};
}

static enum status add_to_batch(void *context, const struct listed_file *file, struct error *err)
{
    struct removal *removal = context;

    (void)err;
    strings_add(&removal->arena, &removal->batch, arena_strdup(&removal->arena, file->uri));
    if (removal->batch.count == FILES_PER_REMOVAL)
        remove_batch(removal);
    return STATUS_OK;
}

static void remove_files(const char *name, const struct table *table, const struct deletion_candidates *files)
{
    struct removal removal = {.storage = table->storage};

    removal.failed |= candidates_each(files, add_to_batch, &removal, &removal.last_failure) != STATUS_OK;
    remove_batch(&removal);
    if (removal.failed)
        log_warning("%s is dropped, and some of its files remain: %s", name, removal.last_failure.message);
}

struct purged_files {
    struct deletion_candidates *own, *shared;
};

static struct purged_files no_files(struct call *call)
{
    struct deletion_candidates *own = candidates_in(
        call->arena, FROM_METADATA, call->rest->config.scratch_dir, budget_limit() / SHARE_OF_MEMORY);

    return (struct purged_files){own, candidates_like(call->arena, own)};
}

/* Moves the files that another table reaches from `own` to `shared`. */
static enum status find_shared(struct call *call, struct file_owner owner, struct purged_files *files,
                               struct error *err)
{
    struct shared_files_check check = {call->rest->config.registry, owner, CATCH_UP_USUAL, NULL};

    TRY(overlap_check_copies(check.registry, &owner, err));
    return shared_files_take_out(&check, call->arena, &files->own, files->shared, err);
}

static enum status purge(struct call *call, struct error *err)
{
    const char *name = table_name_text(call->arena, call->name);
    struct purged_files files = no_files(call);
    struct table *table;

    TRY(hosting_load(&call->hosting, call->name, NO_VERSION, &table, err));
    TRY_IN(purge_list_files(table, candidates_add_visited, files.own, err), NOT_PURGED);
    TRY_IN(find_shared(call, (struct file_owner){call->catalog, call->name, table}, &files, err), NOT_PURGED);
    /* The drop fails if the table has changed, since the list of files would then be out of date. */
    TRY(hosting_drop_version(&call->hosting, call->name, table, err));
    if (candidates_count(files.shared) > 0)
        log_warning("%s is dropped, and its files that another table has remain", name);
    remove_files(name, table, files.own);
    return STATUS_OK;
}

static enum status read_purge_requested(struct call *call, bool *requested, struct error *err)
{
    const char *text = request_query(call->request, "purgeRequested");

    *requested = false;
    if (text)
        TRY_IN(units_parse_bool(text, requested, err), "purgeRequested");
    return STATUS_OK;
}

enum status table_drop(struct call *call, struct error *err)
{
    bool with_files;

    TRY(read_purge_requested(call, &with_files, err));
    if (with_files)
        TRY(purge(call, err));
    else
        TRY(hosting_drop(&call->hosting, call->name, err));
    return call_reply_empty(call);
}

/* A forwarded catalog deletes all that the table reaches, wherever it lies, so Sinter can only refuse. A
 * table that Sinter or the client may not read is left to the catalog. */
static enum status check_forwarded_purge(struct call *call, struct error *err)
{
    struct catalog *client = call->catalog->client;
    struct table_name name = {relay_namespace(client, call->arena, call->name.namespace), call->name.table};
    struct purged_files files = no_files(call);
    struct http_reply reply;
    struct table *table;

    TRY(forward_load(call, &reply, err));
    if (reply.code != 200)
        return STATUS_OK;
    if (catalog_load(client, call->arena, name, NO_VERSION, &table, err) != STATUS_OK ||
        purge_list_reached(table, candidates_add_visited, files.own, err) != STATUS_OK)
        return reservation_was_refused(err) ? err->status : STATUS_OK;
    TRY(find_shared(call, (struct file_owner){call->catalog, name, table}, &files, err));
    if (candidates_count(files.shared) > 0)
        return error_set(err, STATUS_INVALID,
                         "another table has some of its files, which catalog %s would delete",
                         call->catalog->name);
    return STATUS_OK;
}

enum status forward_drop(struct call *call, struct error *err)
{
    bool with_files;

    TRY(read_purge_requested(call, &with_files, err));
    if (with_files)
        TRY_IN(check_forwarded_purge(call, err), NOT_PURGED);
    return forward_request(call, err);
}
