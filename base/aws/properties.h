/* The catalog properties that say who Sinter is to AWS, under PyIceberg's and Java's names. */
#pragma once

#include "base/aws/credentials.h"
#include "base/json.h"

/* Reads the keys, the profile and the role. `own` is "s3" or "rest", and OWN.NAME beats client.NAME. The
 * options borrow from the properties and the arena. `region` is set only by client.assume-role.region. */
enum status aws_options_read(struct arena *arena, const struct json *properties, const char *own,
                             struct aws_options *options, struct error *err) MUST_CHECK;
