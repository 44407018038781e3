/* One connection to PostgreSQL, on which no call waits longer than a time-out. It keeps no state in the
 * server between transactions, so a pooler may stand in between. One thread at a time. */
#pragma once

#include "catalog-client/outage.h"

struct postgres_target {
    const char *uri;             /* as libpq takes it */
    const char *user, *password; /* NULL, or used where the URI has none */
    int64_t timeout_ms;
    const char *peer; /* its name in base/peer.h */
};

struct postgres_session {
    struct pg_conn *connection; /* NULL until it is used, and after a failure */
    enum contact contact;       /* of the last call */
};

struct postgres_step {
    const char *sql;         /* with ?1, ?2 and so on */
    const char *const *args; /* ends with NULL, or is NULL */
};

/* Takes libpq's URIs, SQLAlchemy's and JDBC's. No message quotes the URI. */
enum status postgres_target_read(struct arena *arena, const struct json *properties,
                                 struct postgres_target *target, struct error *err) MUST_CHECK;

/* The target's options under libpq's names, with what the PG* variables add. */
struct json *postgres_target_options(struct arena *arena, const struct postgres_target *target);

/* Sends the steps in one round trip, and appends the last one's cells. They are one transaction unless they
 * say otherwise. A failure closes the connection, which rolls back what is not committed. */
enum status postgres_run(struct postgres_session *session, const struct postgres_target *target,
                         const struct postgres_step *steps, size_t count, struct arena *arena,
                         struct strings *cells, struct error *err) MUST_CHECK;

void postgres_disconnect(struct postgres_session *session);
