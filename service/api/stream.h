/* Long replies that are made on a pool's thread. */
#pragma once

#include "service/http/request.h"

#define PIECE_BYTES (64 * KIB)

/* As reply_write(), but waits for a slow client. Fails once that client stalls, or Sinter stops. */
enum status stream_write(struct request *request, struct bytes piece, struct error *err) MUST_CHECK;
