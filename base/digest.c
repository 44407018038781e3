#include "base/digest.h"

#include "base/files.h"

#include <gnutls/crypto.h>
#include <stdlib.h>

enum {
    SHA256_BYTES = 32,
    MD5_BYTES = 16,
};

/* These calls fail only for lack of memory. */
static void require(int result)
{
    if (result < 0)
        abort();
}

struct bytes digest_sha256(struct arena *arena, struct bytes data)
{
    void *digest = arena_alloc(arena, SHA256_BYTES);

    require(gnutls_hash_fast(GNUTLS_DIG_SHA256, data.size ? (const void *)data.data : "", data.size, digest));
    return bytes_of(digest, SHA256_BYTES);
}

struct bytes digest_hmac_sha256(struct arena *arena, struct bytes key, struct bytes data)
{
    void *digest = arena_alloc(arena, SHA256_BYTES);

    require(gnutls_hmac_fast(GNUTLS_MAC_SHA256, key.data, key.size, data.data, data.size, digest));
    return bytes_of(digest, SHA256_BYTES);
}

enum status digest_sha256_of_file(struct arena *arena, const struct file_part *part, struct bytes *digest,
                                  struct error *err)
{
    uint8_t block[64 * KIB];
    void *result = arena_alloc(arena, SHA256_BYTES);
    enum status status = STATUS_OK;
    gnutls_hash_hd_t hash;

    require(gnutls_hash_init(&hash, GNUTLS_DIG_SHA256));
    for (int64_t done = 0; status == STATUS_OK && done < part->size; done += (int64_t)sizeof block) {
        size_t size = (size_t)MIN(part->size - done, (int64_t)sizeof block);

        status = files_read_at(part->file, part->offset + done, block, size, err);
        if (status == STATUS_OK)
            require(gnutls_hash(hash, block, size));
    }
    gnutls_hash_deinit(hash, result);
    *digest = bytes_of(result, SHA256_BYTES);
    return status;
}

struct bytes digest_md5(struct arena *arena, struct bytes data)
{
    void *digest = arena_alloc(arena, MD5_BYTES);

    GNUTLS_FIPS140_SET_LAX_MODE();
    require(gnutls_hash_fast(GNUTLS_DIG_MD5, data.data, data.size, digest));
    GNUTLS_FIPS140_SET_STRICT_MODE();
    return bytes_of(digest, MD5_BYTES);
}

const char *digest_hex(struct arena *arena, struct bytes data)
{
    struct buffer *out = buffer_in(arena);

    buffer_add_hex(out, data);
    return buffer_text(out);
}

static struct bytes adopt(struct arena *arena, gnutls_datum_t datum)
{
    struct bytes copy = arena_copy(arena, bytes_of(datum.data, datum.size));

    gnutls_free(datum.data);
    return copy;
}

const char *digest_base64(struct arena *arena, struct bytes data)
{
    gnutls_datum_t in = {(unsigned char *)data.data, (unsigned)data.size}, out;

    require(gnutls_base64_encode2(&in, &out));
    return (const char *)adopt(arena, out).data;
}

struct bytes digest_from_base64(struct arena *arena, const char *text)
{
    gnutls_datum_t in = {(unsigned char *)text, (unsigned)strlen(text)}, out;

    return gnutls_base64_decode2(&in, &out) < 0 ? bytes_of(NULL, 0) : adopt(arena, out);
}
