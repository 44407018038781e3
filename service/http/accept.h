/* Content negotiation (RFC 9110, section 12.5.1). */
#pragma once

#include <stddef.h>

/* The index of the content type that an Accept header prefers, or -1 if it allows none. Between equal weights
 * the more specific range wins, then the earlier range, then the earlier type. No header allows all. */
int accept_choose(const char *header, const char *const *types, size_t count);
