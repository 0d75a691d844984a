"""Waiting on a condition, so that no test sleeps for a result."""

import time

# Only a failing test waits this long, so it can allow for a loaded machine.
PATIENCE_S = 60


def wait_until(condition, what, timeout_s=PATIENCE_S, interval_s=0.01):
    """Returns the first true value of `condition()`. `what` names it in the failure, and may be a function."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout_s} s for {what() if callable(what) else what}")
        time.sleep(interval_s)
    return value
