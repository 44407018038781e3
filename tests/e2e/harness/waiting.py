"""Polling. Deadlines only end a test that hangs, so they are generous."""

import time

DEADLINE_SECONDS = 90


def wait_until(condition, what="the condition", seconds=DEADLINE_SECONDS):
    """Returns the first true value of `condition()`."""
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        if waited > seconds:
            raise TimeoutError(f"waited {seconds} s for {what}")
        # Asking costs processor time that other tests need, so a long wait asks less often.
        time.sleep(min(0.02 + waited / 20, 0.2))
    return value
