/* Values as the API spells them. */
#pragma once

#include "service/api/api.h"
#include "tables/reports.h"

/* An array of the levels. With a NULL key it is appended. */
void render_namespace(struct json *parent, const char *key, const char *namespace);

/* "catalog", "namespace" and "table". */
void render_name(struct json *object, const char *catalog, struct table_name name);

/* Null for 0 and for NEVER. */
void render_time(struct json *object, const char *key, int64_t instant_ms);

/* A string, or null for NO_SNAPSHOT. */
void render_snapshot_id(struct json *object, const char *key, int64_t id);

/* "paused", and "pause" with its end and reason. */
void render_pause(struct json *object, const struct wait_reason *pause);

/* The pause with its "scope", or null. With a NULL key it is appended. */
void render_scoped_pause(struct json *parent, const char *key, enum pause_level level,
                         const struct wait_reason *pause);

/* "pauses", the narrowest first. */
void render_pauses(struct json *object, const struct pauses *pauses);

/* "rows" and "bytes", and why they are not being flushed if they are not. */
void render_backlog(struct json *object, const struct stream_report *report);

void render_table(struct request *request, struct json *object, const struct table_report *report);
