/* The places that hand out AWS keys. Nothing here is cached. */
#pragma once

#include "base/aws/credentials.h"

enum status aws_find_keys(struct arena *arena, const struct aws_options *options, struct cancel *cancel,
                          struct aws_keys *keys, struct error *err) MUST_CHECK;

/* A variable that is set and not empty, or NULL. */
const char *aws_environment(const char *name);

/* A profile's setting from the credentials file, or else from the config file; or NULL. A NULL profile is
 * that of AWS_PROFILE, or the default one. */
const char *aws_profile_setting(struct arena *arena, const char *profile, const char *name);

/* Whether either file has a section for it, however empty. */
bool aws_profile_exists(struct arena *arena, const char *profile);
