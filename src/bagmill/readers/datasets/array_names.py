"""The usual names of a set's outcomes, in lower case and with slashes for dots."""

import re

DONE = ("dones", "done", "next/done")
# The likeliest first.
OUTCOMES = {
    "reward": ("reward", "rewards", "next/reward"),
    "discount": ("discount", "next/discount"),
    "terminated": ("terminated", "next/terminated", "is_terminal", "terminals", "terminations", *DONE),
    "truncated": ("truncated", "next/truncated", "timeouts", "truncations"),
    "success": ("success", "next/success", "is_success"),
    "fail": ("fail", "next/fail"),
    "sim_state": ("sim_state", "next/sim_state", "source/sim_state", "env_states", "states"),
}


def usable(name: str) -> str:
    """A name as a profile allows it."""
    return re.sub(r"[^A-Za-z0-9_-]+", "_", name).strip("_-")[-56:].lstrip("_-")
