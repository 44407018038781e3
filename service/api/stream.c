#include "service/api/stream.h"

#include "base/clock.h"
#include "base/cutoff.h"

#define MAX_STALL_MS (30 * SECOND_MS)

enum status stream_write(struct request *request, struct bytes piece, struct error *err)
{
    int64_t deadline_ms = clock_now_ms() + MAX_STALL_MS;
    enum status status;

    do {
        TRY(cutoff_check(err));
        status = reply_write(request, piece, err);
    } while (status == STATUS_OVERLOADED && clock_now_ms() < deadline_ms);
    return status;
}
