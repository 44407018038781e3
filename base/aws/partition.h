/* AWS's partitions: groups of regions that have a domain and accounts of their own, such as China's. */
#pragma once

#include "base/arena.h"

#define AWS_MAX_REGION_BYTES 63

/* Whether the text could be a region's name, and so a label of a host's. */
bool aws_is_region(const char *text);

/* https://SERVICE.REGION.amazonaws.com, or its like in the region's partition. */
const char *aws_service_url(struct arena *arena, const char *service, const char *region) NEVER_NULL;

/* `region` if it is in the partition that the ARN names, or if the ARN names none. Otherwise, and for a NULL
 * region, that partition's main region. The ARN may be NULL. */
const char *aws_region_for_arn(const char *arn, const char *region) NEVER_NULL;
