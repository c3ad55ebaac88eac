import time
from contextlib import suppress


def wait_until(condition, seconds=480):
    """Returns what the condition gave. A file or a server that is not there yet counts as no."""
    deadline, pause_s = time.monotonic() + seconds, 0.02
    while time.monotonic() < deadline:
        with suppress(OSError):
            if found := condition():
                return found
        time.sleep(pause_s)
        pause_s = min(1.0, pause_s * 1.02)
    raise AssertionError(f"it did not happen within {seconds} s")
