/* The endpoints that Sinter knows. A forwarded catalog gets requests for any others too. */
#include "service/iceberg-rest/call.h"

#define NAMESPACE "/namespaces/{namespace}"
#define TABLE NAMESPACE "/tables/{table}"

const struct endpoint endpoints[] = {
    {"GET", "/namespaces", namespaces_list, ROLE_READ, EFFECT_NONE},
    {"POST", "/namespaces", namespace_create, ROLE_WRITE, EFFECT_NONE},
    {"GET", NAMESPACE, namespace_load, ROLE_READ, EFFECT_NONE},
    {"HEAD", NAMESPACE, namespace_check, ROLE_READ, EFFECT_NONE},
    {"DELETE", NAMESPACE, namespace_drop, ROLE_WRITE, EFFECT_NONE},
    {"POST", NAMESPACE "/properties", namespace_update, ROLE_WRITE, EFFECT_NONE},
    {"GET", NAMESPACE "/tables", tables_list, ROLE_READ, EFFECT_NONE},
    {"POST", NAMESPACE "/tables", table_create, ROLE_WRITE, EFFECT_CREATE},
    {"POST", NAMESPACE "/register", table_register, ROLE_WRITE, EFFECT_CREATE},
    {"GET", TABLE, table_load, ROLE_READ, EFFECT_NONE},
    {"HEAD", TABLE, table_check, ROLE_READ, EFFECT_NONE},
    {"POST", TABLE, table_commit, ROLE_WRITE, EFFECT_COMMIT},
    {"DELETE", TABLE, table_drop, ROLE_WRITE, EFFECT_DROP},
    {"POST", TABLE "/metrics", table_take_metrics, ROLE_READ, EFFECT_NONE},
    {"POST", "/tables/rename", table_rename, ROLE_WRITE, EFFECT_RENAME},
    {"POST", TABLE "/plan", NULL, ROLE_READ, EFFECT_NONE},
    {"DELETE", TABLE "/plan/{plan-id}", NULL, ROLE_READ, EFFECT_NONE},
    {"POST", TABLE "/tasks", NULL, ROLE_READ, EFFECT_NONE},
    {"POST", TABLE "/sign", NULL, ROLE_READ, EFFECT_NONE},
    {"POST", TABLE "/unregister", NULL, ROLE_WRITE, EFFECT_DROP},
    {"POST", "/transactions/commit", NULL, ROLE_WRITE, EFFECT_TRANSACTION},
    {0},
};
