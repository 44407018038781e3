/* Writing tar archives, in POSIX's ustar format. A member is its header, its content and its padding.
 * libarchive is not used, since it would load libxml2 and ICU into every query worker. */
#pragma once

#include "base/buffer.h"

/* For a regular file that only its owner may read. The name has fewer than 100 bytes. */
void tar_add_header(struct buffer *out, const char *name, int64_t size, int64_t modified_ms);
void tar_add_padding(struct buffer *out, int64_t size);
void tar_add_end(struct buffer *out);
