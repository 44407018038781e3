/* Cryptographic hashes and Base64, over GnuTLS. Results are in the arena. */
#pragma once

#include "base/http_client.h"

struct bytes digest_sha256(struct arena *arena, struct bytes data);
struct bytes digest_hmac_sha256(struct arena *arena, struct bytes key, struct bytes data);
enum status digest_sha256_of_file(struct arena *arena, const struct file_part *part, struct bytes *digest,
                                  struct error *err) MUST_CHECK;

/* Only as the checksum that a protocol demands. */
struct bytes digest_md5(struct arena *arena, struct bytes data);

const char *digest_hex(struct arena *arena, struct bytes data) NEVER_NULL;
const char *digest_base64(struct arena *arena, struct bytes data) NEVER_NULL;

/* Absent for text that is not Base64. */
struct bytes digest_from_base64(struct arena *arena, const char *text);
