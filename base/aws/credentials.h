/* Where AWS keys come from. A source keeps its keys, and gets new ones before they expire. Any thread may
 * call; no message holds a secret. */
#pragma once

#include "base/aws/sigv4.h"

struct aws_source;

/* Puts new keys in the arena. One call runs at a time, on the thread that needs them. */
typedef enum status aws_renewer(void *context, struct arena *arena, struct cancel *cancel,
                                struct aws_keys *keys, struct error *err);

/* All may be zero. Without keys or a renewer, the first of these that is set up serves: the environment's
 * keys, web identity, the profile files, the container's role, the instance's role. With a profile, the first
 * two are passed over. */
struct aws_options {
    struct aws_keys keys;
    aws_renewer *renew; /* replaces `keys` when they run out */
    void *renew_context;
    const char *profile;

    const char *role_arn; /* a role to assume with the keys found */
    const char *role_session_name;
    const char *role_external_id;
    const char *role_parameters; /* further ones of AssumeRole, as an encoded form */
    const char *sts_endpoint;
    const char *region;  /* of STS */
    const char *ca_file; /* for STS; else AWS_CA_BUNDLE */
};

/* Copies the options, and contacts nobody. */
struct aws_source *aws_source_new(const struct aws_options *options) NEVER_NULL;
void aws_source_free(struct aws_source *source);

/* Copies keys that are good now into the arena. STATUS_UNAVAILABLE where none can be had. */
enum status aws_source_keys(struct aws_source *source, struct arena *arena, struct cancel *cancel,
                            struct aws_keys *keys, struct error *err) MUST_CHECK;

/* Reports that a service called these keys expired or unknown. Returns whether others may be had. */
bool aws_source_reject(struct aws_source *source, const struct aws_keys *keys);

/* The region that the environment or the profile names, or NULL. `profile` may be NULL. */
const char *aws_default_region(struct arena *arena, const char *profile);
