/* Decodes the Avro records of one manifest into entries. For manifest_read.c. */
#pragma once

#include "formats/iceberg/manifest.h"

struct manifest_decoder;

/* The decoder lasts as long as the arena. STATUS_CORRUPT or STATUS_UNSUPPORTED where `detail` needs the
 * manifest's partition spec, and that is missing or not understood. */
enum status manifest_decoder_new(struct arena *arena, const struct table *table,
                                 const struct manifest *manifest, enum entry_detail detail,
                                 struct manifest_decoder **out, struct error *err) MUST_CHECK;

/* Decodes and checks the manifest's next record, and fills in what it inherits. The entry lasts until the
 * next call. */
enum status manifest_decoder_next(struct manifest_decoder *decoder, struct cursor *record,
                                  const struct avro_type *type, struct manifest_entry *entry,
                                  struct error *err) MUST_CHECK;
