"""Spares a loop over large buffers the cost of getting fresh memory for each."""

import numpy as np


def keep_freed_memory() -> None:
    """glibc gives freed memory back at once, until it has seen a larger block freed. Then it keeps twice as much."""
    np.empty(8 << 20, np.uint8)
