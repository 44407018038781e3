/* The instant, set when the process stops, from which no call waits on the network. A call that it breaks off
 * may have been acted on, as after a crash. Any thread may call. */
#pragma once

#include "base/cancel.h"

#include <stdbool.h>
#include <stdint.h>

/* How often a call that waits looks for the cut-off. */
#define CUTOFF_CHECK_MS 50

void cutoff_set(int64_t instant_ms);
bool cutoff_has_come(void);

/* STATUS_CANCELLED once it has come. */
enum status cutoff_check(struct error *err) MUST_CHECK;

/* As cancel_sleep(), for a wait before a call on the network: the cut-off ends it too. */
enum status cutoff_sleep(struct cancel *cancel, int64_t duration_ms, struct error *err) MUST_CHECK;
