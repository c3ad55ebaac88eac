"""Keeps the memory of a run low."""

import os


def free_memory_at_once() -> None:
    """Polars' allocator would keep freed memory for a second or more, and so hold a fleet's table twice over."""
    # Polars reads this on import. A parent process may have left polars' default here; the last setting counts.
    inherited = os.environ.get("_RJEM_MALLOC_CONF", "")
    os.environ["_RJEM_MALLOC_CONF"] = f"{inherited},dirty_decay_ms:0,muzzy_decay_ms:0".lstrip(",")
