#include "wal/disk_format.h"

#include "base/map.h"

#define MAGIC "SINTRWAL"

/* Offsets in a segment's header. */
enum {
    VERSION_AT = 8,
    SALT_AT = 16,
    HEADER_CHECKSUM_AT = 24,
};

/* Offsets in a frame. */
enum {
    SIZE_CHECKSUM_AT = 4,
    PAYLOAD_CHECKSUM_AT = 8,
};

struct bytes segment_header_encode(struct arena *arena, uint64_t salt)
{
    struct buffer *header = buffer_in(arena);

    buffer_add_text(header, MAGIC);
    buffer_add_le(header, SEGMENT_FORMAT_VERSION, SALT_AT - VERSION_AT);
    buffer_add_le(header, salt, sizeof salt);
    buffer_add_le(header, hash_bytes(buffer_bytes(header), 0), sizeof(uint64_t));
    return buffer_bytes(header);
}

struct segment_header segment_header_decode(struct bytes content)
{
    struct segment_header header = {0};

    if (!content.data || content.size < SALT_AT)
        return header;
    if (memcmp(content.data, MAGIC, strlen(MAGIC)) == 0)
        header.version = bytes_read_le(content.data + VERSION_AT, sizeof(uint32_t));
    if (content.size < SEGMENT_HEADER_BYTES)
        return header;
    header.salt = bytes_read_le(content.data + SALT_AT, sizeof header.salt);
    header.is_valid = bytes_read_le(content.data + HEADER_CHECKSUM_AT, sizeof(uint64_t)) ==
                      hash_bytes(bytes_of(content.data, HEADER_CHECKSUM_AT), 0);
    return header;
}

static uint64_t checksum(struct bytes bytes, uint64_t salt, size_t offset)
{
    return hash_bytes(bytes, salt + offset);
}

void frame_encode(struct buffer *frame, const struct bytes *parts, size_t count, uint64_t salt, size_t offset)
{
    buffer_resize(frame, FRAME_HEADER_BYTES);
    for (size_t i = 0; i < count; i++)
        buffer_add(frame, parts[i].data, parts[i].size);

    uint32_t size = (uint32_t)(frame->size - FRAME_HEADER_BYTES);
    uint32_t size_checksum = (uint32_t)checksum(bytes_of(&size, sizeof size), salt, offset);
    uint64_t payload_checksum = checksum(bytes_of(frame->data + FRAME_HEADER_BYTES, size), salt, offset);

    memcpy(frame->data, &size, sizeof size);
    memcpy(frame->data + SIZE_CHECKSUM_AT, &size_checksum, sizeof size_checksum);
    memcpy(frame->data + PAYLOAD_CHECKSUM_AT, &payload_checksum, sizeof payload_checksum);
}

/* The size has a checksum of its own, so that a search for a frame among damaged bytes hashes no payloads. */
struct bytes frame_decode(struct bytes content, uint64_t salt, size_t offset)
{
    const uint8_t *header = content.data + offset;
    struct bytes none = bytes_of(NULL, 0);

    if (content.size - offset < FRAME_HEADER_BYTES)
        return none;
    uint32_t size_checksum = (uint32_t)checksum(bytes_of(header, sizeof(uint32_t)), salt, offset);

    if (bytes_read_le(header + SIZE_CHECKSUM_AT, sizeof size_checksum) != size_checksum)
        return none;
    struct bytes payload = bytes_of(header + FRAME_HEADER_BYTES, bytes_read_le(header, sizeof(uint32_t)));

    if (payload.size > content.size - offset - FRAME_HEADER_BYTES)
        return none;
    if (bytes_read_le(header + PAYLOAD_CHECKSUM_AT, sizeof(uint64_t)) != checksum(payload, salt, offset))
        return none;
    return payload;
}
