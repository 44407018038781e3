#include "cli/config.h"

#include "base/clock.h"
#include "base/machine_memory.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/yaml_file.h"
#include "evaluator/housekeeping.h"

#include <ctype.h>
#include <stdlib.h>

/* With less, a worker's share of the budget is too small for DuckDB. */
#define MIN_MEMORY_PER_WORKER (64 * MIB)

#define DEFAULT_MEMORY_LIMIT (2 * GIB)
#define UNSET_LIMIT (-1)

/* Sinter may take 1.25 times its limit, and its code and the kernel's buffers need room too. */
#define PERCENT_OF_MACHINE 60

enum kind {
    KIND_TEXT,
    KIND_SWITCH,
    KIND_SIZE,
    KIND_COUNT,
    KIND_DURATION,
    KIND_INTERVAL,
    KIND_LOG_LEVEL,
    KIND_LOG_FORMAT,
};

#define AT(member) offsetof(struct config, member)

static const struct scalar {
    const char *key;
    const char *default_value;
    enum kind kind;
    bool reloadable;
    size_t offset;
    int64_t min;
    int64_t max;
} scalars[] = {
    {"listen", "127.0.0.1:8420", KIND_TEXT, false, AT(server.listen), 0, 0},
    {"client-timeout", "120s", KIND_DURATION, false, AT(server.client_timeout_ms), 0, 0},
    {"tls.certificate", NULL, KIND_TEXT, true, AT(server.certificate_path), 0, 0},
    {"tls.key", NULL, KIND_TEXT, true, AT(server.key_path), 0, 0},
    {"auth.allow-anonymous", "false", KIND_SWITCH, true, AT(server.access.open_beyond_loopback), 0, 0},
    {"data-dir", "./sinter-data", KIND_TEXT, false, AT(data_dir), 0, 0},
    {"scratch-dir", NULL, KIND_TEXT, false, AT(scratch_dir), 0, 0},
    {"memory-limit", NULL, KIND_SIZE, false, AT(memory_limit_bytes), 0, 0},
    {"scratch-limit", "64GB", KIND_SIZE, false, AT(scratch_limit_bytes), MIB, 0},
    {"query.workers", "2", KIND_COUNT, false, AT(query_workers), 1, 64},
    {"query.timeout", "60s", KIND_INTERVAL, true, AT(query_timeout_ms), 0, 0},
    {"storage.request-rate", "0", KIND_COUNT, true, AT(storage_rate), 0, 1000000},
    {"storage.cache-size", "16GB", KIND_SIZE, false, AT(storage_cache_bytes), MIB, 0},
    {"wal.location", NULL, KIND_TEXT, false, AT(wal_location), 0, 0},
    {"fresh-retention", "30min", KIND_DURATION, true, AT(fresh_retention_ms), SECOND_MS, 0},
    {"wal.max-backlog", "8GB", KIND_SIZE, true, AT(wal.max_backlog_bytes), KIB, 0},
    {"wal.idempotency-window", "24h", KIND_DURATION, true, AT(wal.key_lifetime_ms), 0, 0},
    {"workers", "2", KIND_COUNT, false, AT(workers), 1, 256},
    {"spark.master", NULL, KIND_TEXT, false, AT(spark.master), 0, 0},
    {"spark.submit", "spark-submit", KIND_TEXT, false, AT(spark.submit), 0, 0},
    {"spark.min-plan-size", "50GB", KIND_SIZE, false, AT(spark.min_plan_bytes), 0, 0},
    {"spark.timeout", "6h", KIND_DURATION, false, AT(spark.timeout_ms), SECOND_MS, 0},
    {"spark.max-runs", "2", KIND_COUNT, false, AT(spark.max_runs), 1, 16},
    {"job-history", "10000", KIND_COUNT, false, AT(job_history), 1, 10000000},
    {"observe", "false", KIND_SWITCH, true, AT(registry.rules.observe), 0, 0},
    {"drain-timeout", "30s", KIND_DURATION, true, AT(drain_timeout_ms), 0, 0},
    {"log-level", "info", KIND_LOG_LEVEL, true, AT(log_level), 0, 0},
    {"log-format", "text", KIND_LOG_FORMAT, true, AT(log_format), 0, 0},
    {"metrics-tables", "20", KIND_COUNT, true, AT(metrics_tables), 0, 10000},
    {"discovery-interval", "5min", KIND_INTERVAL, true, AT(registry.discovery_interval_ms), 0, 0},
    {"sweep-rate", "500", KIND_COUNT, true, AT(registry.sweep_rate), 1, 1000000},
};

static const char *const structured_keys[] = {"windows",   "table-defaults", "table-overrides",
                                              "catalog",   "auth.tokens",    "auth.allowed-hosts",
                                              "spark.conf"};

static enum status parse_scalar(const struct scalar *scalar, const char *text, struct config *config,
                                struct error *err)
{
    void *member = (char *)config + scalar->offset;

    switch (scalar->kind) {
    case KIND_SWITCH:
        return units_parse_bool(text, member, err);
    case KIND_SIZE:
        TRY(units_parse_size(text, member, err));
        if (*(int64_t *)member < scalar->min)
            return error_set(err, STATUS_INVALID, "it must be %s at least", units_size(scalar->min).text);
        return STATUS_OK;
    case KIND_COUNT:
        return units_parse_count(text, scalar->min, scalar->max, member, err);
    case KIND_DURATION:
        TRY(units_parse_duration(text, 0, member, err));
        if (*(int64_t *)member < scalar->min)
            return error_set(err, STATUS_INVALID, "it must be %lld ms at least", (long long)scalar->min);
        return STATUS_OK;
    case KIND_INTERVAL:
        TRY(units_parse_interval(text, 0, member, err));
        if (*(int64_t *)member <= 0)
            return error_set(err, STATUS_INVALID, "it cannot be 0; write \"off\" for never");
        return STATUS_OK;
    case KIND_LOG_LEVEL:
        if (!log_parse_level(text, member))
            return error_set(err, STATUS_INVALID, "\"%s\" is not debug, info, warning or error", text);
        return STATUS_OK;
    case KIND_LOG_FORMAT:
        if (!log_parse_format(text, member))
            return error_set(err, STATUS_INVALID, "\"%s\" is not text or json", text);
        return STATUS_OK;
    case KIND_TEXT:
        break;
    }
    *(const char **)member = text;
    return *text ? STATUS_OK : error_set(err, STATUS_INVALID, "it cannot be empty");
}

static const char *variable_for(struct arena *arena, const char *key)
{
    char *name = arena_printf(arena, "SINTER_%s", key);

    for (char *at = name; *at; at++)
        *at = *at == '-' || *at == '.' ? '_' : (char)toupper((unsigned char)*at);
    return name;
}

/* A variable that is empty counts as unset. */
static const char *from_environment(struct arena *arena, const char *key)
{
    const char *value = getenv(variable_for(arena, key));

    return value && *value ? value : NULL;
}

static enum status parse_file_value(const struct scalar *scalar, const struct json *value,
                                    struct config *config, struct error *err)
{
    if (!json_text(value))
        return error_set(err, STATUS_INVALID, "it needs a single value");
    return parse_scalar(scalar, json_text(value), config, err);
}

/* A value that is overridden is still checked, so that removing the override cannot stop a start. */
static enum status read_scalar(const struct scalar *scalar, const struct yaml_file *file,
                               const struct json *flags, struct config *config, struct error *err)
{
    const struct json *in_file = json_get(file->root, scalar->key);
    const char *in_environment = from_environment(file->arena, scalar->key),
               *flag = json_get_text(flags, scalar->key);

    if (scalar->default_value)
        TRY(parse_scalar(scalar, scalar->default_value, config, err));
    if (in_file && parse_file_value(scalar, in_file, config, err) != STATUS_OK) {
        error_wrap(err, "%s", scalar->key);
        return yaml_file_blame(file, file->root, scalar->key, err);
    }
    if (in_environment)
        TRY_IN(parse_scalar(scalar, in_environment, config, err), "%s",
               variable_for(file->arena, scalar->key));
    if (flag)
        TRY_IN(parse_scalar(scalar, flag, config, err), "--%s", scalar->key);
    return STATUS_OK;
}

/* `wal: {max-backlog: 1GB}` is another way to write `wal.max-backlog: 1GB`. */
static enum status flatten_sections(struct yaml_file *file, struct error *err)
{
    static const char *const sections[] = {"wal", "storage", "query", "auth", "tls", "spark"};

    for (size_t i = 0; i < COUNT_OF(sections); i++)
        TRY(yaml_file_flatten(file, sections[i], err));
    return STATUS_OK;
}

static bool is_wal_property(const char *key)
{
    return text_starts_with(key, "wal.s3.") || text_starts_with(key, "wal.client.");
}

static enum status read_wal_storage(const struct yaml_file *file, struct config *config, struct error *err)
{
    struct json *properties = json_new_object(file->arena);

    if (!config->wal_location)
        return STATUS_OK;
    if (!storage_is_remote(config->wal_location))
        return error_set(
            err, STATUS_INVALID,
            "wal.location must be of the form s3://bucket/folder; without it the log is in data-dir");
    for (struct json_member member = {0}; json_next(file->root, &member);) {
        if (is_wal_property(member.key))
            json_put_copy(properties, member.key + strlen("wal."), member.value);
    }
    TRY_IN(storage_open(file->arena, properties, &config->wal_storage, err), "wal");
    return STATUS_OK;
}

static enum status check_keys(const struct yaml_file *file, struct error *err)
{
    const char *known[COUNT_OF(scalars) + COUNT_OF(structured_keys) + 1] = {0};

    for (size_t i = 0; i < COUNT_OF(scalars); i++)
        known[i] = scalars[i].key;
    memcpy(known + COUNT_OF(scalars), structured_keys, sizeof structured_keys);
    for (struct json_member member = {0}; json_next(file->root, &member);) {
        if (!is_wal_property(member.key) && text_check_word("key", member.key, known, err) != STATUS_OK)
            return yaml_file_blame(file, file->root, member.key, err);
    }
    return STATUS_OK;
}

static enum status check_mapping(const struct yaml_file *file, const struct json *parent, const char *key,
                                 struct error *err)
{
    if (!json_get(parent, key) || json_kind(json_get(parent, key)) == JSON_OBJECT)
        return STATUS_OK;
    error_set(err, STATUS_INVALID, "%s needs keys and their values", key);
    return yaml_file_blame(file, parent, key, err);
}

static enum status check_table_settings(const struct yaml_file *file, const struct json *parent,
                                        struct error *err)
{
    static const char *const keys[] = {"table-defaults", "table-overrides"};

    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const struct json *settings = json_get(parent, keys[i]);

        TRY(check_mapping(file, parent, keys[i], err));
        for (struct json_member member = {0}; json_next(settings, &member);) {
            if (settings_check(member.key, json_text(member.value), err) != STATUS_OK)
                return yaml_file_blame(file, settings, member.key, err);
        }
    }
    return STATUS_OK;
}

static enum status check_catalogs(const struct yaml_file *file, const struct json *catalogs,
                                  struct error *err)
{
    TRY(check_mapping(file, file->root, "catalog", err));
    for (struct json_member catalog = {0}; json_next(catalogs, &catalog);) {
        struct catalog_view *view;

        TRY(check_mapping(file, catalogs, catalog.key, err));
        TRY(check_table_settings(file, catalog.value, err));
        for (struct json_member member = {0}; json_next(catalog.value, &member);) {
            if (catalog_property_check(member.key, member.value, err) != STATUS_OK)
                return yaml_file_blame(file, catalog.value, member.key, err);
        }
        if (catalog_view_new(catalog.key, ORIGIN_FILE, catalog.value, &(struct service_rules){0}, &view,
                             err) != STATUS_OK)
            return yaml_file_blame(file, catalogs, catalog.key, err);
        catalog_view_release(view);
    }
    return STATUS_OK;
}

static enum status read_spark(const struct yaml_file *file, struct config *config, struct error *err)
{
    const struct json *conf = config->spark.conf = json_get(file->root, "spark.conf");

    TRY(check_mapping(file, file->root, "spark.conf", err));
    for (struct json_member member = {0}; json_next(conf, &member);) {
        if (spark_conf_check(member.key, member.value, err) != STATUS_OK)
            return yaml_file_blame(file, conf, member.key, err);
    }
    TRY(spark_master_check(config->spark.master, err));
    if (config->spark.timeout_ms > MIN_ORPHAN_AGE_MS - HOUR_MS)
        return error_set(
            err, STATUS_INVALID,
            "spark.timeout must be 23h at most, or orphan removal could take a run's first outputs");
    config->registry.rules.has_spark = config->spark.master != NULL;
    return STATUS_OK;
}

static enum status read_windows(const struct json *value, struct windows *windows, struct error *err)
{
    if (json_text(value))
        return windows_add(windows, json_text(value), err);
    if (json_kind(value) == JSON_OBJECT)
        return error_set(err, STATUS_INVALID, "it needs a list, such as [\"22:00-06:00\"]");
    for (size_t i = 0; i < json_length(value); i++)
        TRY(windows_add(windows, json_text(json_at(value, i)) ? json_text(json_at(value, i)) : "", err));
    return STATUS_OK;
}

static enum status check_list(const struct yaml_file *file, const char *key, struct error *err)
{
    if (!json_get(file->root, key) || json_kind(json_get(file->root, key)) == JSON_ARRAY)
        return STATUS_OK;
    error_set(err, STATUS_INVALID, "%s needs a list", key);
    return yaml_file_blame(file, file->root, key, err);
}

static enum status read_access(const struct yaml_file *file, struct access_rules *rules, struct error *err)
{
    const struct json *tokens = json_get(file->root, "auth.tokens"),
                      *hosts = json_get(file->root, "auth.allowed-hosts");

    TRY(check_list(file, "auth.tokens", err));
    TRY(check_list(file, "auth.allowed-hosts", err));
    for (size_t i = 0; i < json_length(tokens); i++) {
        if (access_add_grant(file->arena, rules, json_at(tokens, i), err) != STATUS_OK) {
            error_wrap(err, "auth.tokens, entry %zu", i + 1);
            return yaml_file_blame(file, file->root, "auth.tokens", err);
        }
    }
    for (size_t i = 0; i < json_length(hosts); i++) {
        const char *host = json_text(json_at(hosts, i));

        if (!host || strpbrk(host, ":/*")) {
            error_set(err, STATUS_INVALID, "auth.allowed-hosts takes plain host names, without a port");
            return yaml_file_blame(file, file->root, "auth.allowed-hosts", err);
        }
        strings_add(file->arena, &rules->hosts, host);
    }
    return STATUS_OK;
}

static enum status read_server(const struct yaml_file *file, struct server_config *server, struct error *err)
{
    if (!server->certificate_path != !server->key_path)
        return error_set(err, STATUS_INVALID, "TLS needs both tls.certificate and tls.key");
    if (server->client_timeout_ms < SECOND_MS || server->client_timeout_ms > DAY_MS)
        return error_set(err, STATUS_INVALID, "client-timeout must be from 1s to 1d");
    return read_access(file, &server->access, err);
}

static void choose_memory_limit(struct arena *arena, struct config *config)
{
    struct machine_memory machine = machine_memory_read("");
    const char *owner = machine.is_container ? "container" : "machine";
    int64_t safe_bytes = machine.bytes / 100 * PERCENT_OF_MACHINE / MIB * MIB;
    int64_t min_bytes = MIN(config->workers * MIN_MEMORY_PER_WORKER, DEFAULT_MEMORY_LIMIT);
    const char *origin = "as configured";
    bool is_unset = config->memory_limit_bytes == UNSET_LIMIT;

    if (is_unset && safe_bytes >= DEFAULT_MEMORY_LIMIT) {
        config->memory_limit_bytes = DEFAULT_MEMORY_LIMIT;
        origin = "the default";
    } else if (is_unset && safe_bytes >= min_bytes) {
        config->memory_limit_bytes = safe_bytes;
        origin = arena_printf(arena, "%d%% of the %s's %s", PERCENT_OF_MACHINE, owner,
                              units_size(machine.bytes).text);
    } else if (is_unset) {
        config->memory_limit_bytes = min_bytes;
        origin = "the least that the workers need";
    }
    /* Four fifths of the machine, times 1.25, is all of it. */
    config->memory_may_run_out = config->memory_limit_bytes > machine.bytes / 5 * 4;
    config->memory_note =
        arena_printf(arena, "memory-limit is %s, %s", units_size(config->memory_limit_bytes).text, origin);
    if (config->memory_may_run_out)
        config->memory_note = arena_printf(arena, "%s; Sinter may take 1.25 times that, and the %s has %s",
                                           config->memory_note, owner, units_size(machine.bytes).text);
}

enum status config_load(struct arena *arena, const struct json *flags, struct config *config,
                        struct error *err)
{
    const char *path =
        json_get(flags, "config") ? json_get_text(flags, "config") : from_environment(arena, "config");
    struct yaml_file file = {.arena = arena};

    *config = (struct config){.path = path, .memory_limit_bytes = UNSET_LIMIT};
    if (path)
        TRY(yaml_file_read(arena, path, &file, err));
    TRY(flatten_sections(&file, err));
    TRY(check_keys(&file, err));
    for (size_t i = 0; i < COUNT_OF(scalars); i++)
        TRY(read_scalar(&scalars[i], &file, flags, config, err));
    TRY(read_server(&file, &config->server, err));
    choose_memory_limit(arena, config);
    if (config->memory_limit_bytes < config->workers * MIN_MEMORY_PER_WORKER)
        return error_set(err, STATUS_INVALID, "memory-limit is %s, and %lld worker%s need%s at least %s",
                         units_size(config->memory_limit_bytes).text, (long long)config->workers,
                         text_plural(config->workers), config->workers == 1 ? "s" : "",
                         units_size(config->workers * MIN_MEMORY_PER_WORKER).text);
    if (read_windows(json_get(file.root, "windows"), &config->registry.windows, err) != STATUS_OK) {
        error_wrap(err, "windows");
        return yaml_file_blame(&file, file.root, "windows", err);
    }
    TRY(read_wal_storage(&file, config, err));
    TRY(read_spark(&file, config, err));
    config->registry.catalogs = json_get(file.root, "catalog");
    config->registry.rules.table_defaults = json_get(file.root, "table-defaults");
    config->registry.rules.table_overrides = json_get(file.root, "table-overrides");
    TRY(check_table_settings(&file, file.root, err));
    return check_catalogs(&file, config->registry.catalogs, err);
}

/* Every setting that needs a restart is text or a 64-bit number. */
static bool differs(const struct scalar *scalar, const struct config *running, const struct config *next)
{
    const void *a = (const char *)running + scalar->offset, *b = (const char *)next + scalar->offset;

    if (scalar->kind == KIND_TEXT)
        return !text_equal(*(const char *const *)a, *(const char *const *)b);
    return *(const int64_t *)a != *(const int64_t *)b;
}

const char *config_needs_restart(const struct config *running, const struct config *next)
{
    for (const struct scalar *scalar = scalars; scalar < scalars + COUNT_OF(scalars); scalar++) {
        if (!scalar->reloadable && differs(scalar, running, next))
            return scalar->key;
    }
    return json_equal(running->spark.conf, next->spark.conf) ? NULL : "spark.conf";
}
