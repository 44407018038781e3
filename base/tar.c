#include "base/tar.h"

#include "base/clock.h"

#include <stdio.h>

enum {
    BLOCK_BYTES = 512
};

struct header {
    char name[100], mode[8], user[8], group[8], size[12], modified[12], checksum[8], type;
    char link[100], magic[6], version[2], rest[247];
};

_Static_assert(sizeof(struct header) == BLOCK_BYTES, "a header is one block");

/* In octal; or, where that does not fit, in GNU tar's binary form. */
static void put_number(char *field, size_t size, uint64_t value)
{
    if (value >> (3 * (size - 1)) == 0) {
        snprintf(field, size, "%0*llo", (int)size - 1, (unsigned long long)value);
        return;
    }
    for (size_t i = size; i-- > 1; value >>= 8)
        field[i] = (char)value;
    field[0] = (char)0x80;
}

void tar_add_header(struct buffer *out, const char *name, int64_t size, int64_t modified_ms)
{
    struct header header = {.mode = "0000600",
                            .user = "0000000",
                            .group = "0000000",
                            .type = '0',
                            .magic = "ustar",
                            .version = {'0', '0'}};
    uint64_t sum = 0;

    snprintf(header.name, sizeof header.name, "%s", name);
    put_number(header.size, sizeof header.size, (uint64_t)size);
    put_number(header.modified, sizeof header.modified, (uint64_t)(modified_ms / SECOND_MS));
    memset(header.checksum, ' ', sizeof header.checksum);
    for (size_t i = 0; i < sizeof header; i++)
        sum += ((const uint8_t *)&header)[i];
    put_number(header.checksum, sizeof header.checksum - 1, sum);
    buffer_add(out, &header, sizeof header);
}

static const uint8_t zeros[2 * BLOCK_BYTES];

void tar_add_padding(struct buffer *out, int64_t size)
{
    buffer_add(out, zeros, (size_t)((BLOCK_BYTES - size % BLOCK_BYTES) % BLOCK_BYTES));
}

void tar_add_end(struct buffer *out)
{
    buffer_add(out, zeros, sizeof zeros);
}
