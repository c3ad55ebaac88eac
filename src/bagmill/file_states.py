"""What tells that a file is still the one that was read."""

import os


def state_of(stat: os.stat_result) -> tuple[int, ...]:
    """With the time of change, since a copy may be given the time of modification of the file that it replaces."""
    return stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
