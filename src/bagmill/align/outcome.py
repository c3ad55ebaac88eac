"""What an episode's per-step signals add up to."""

import numpy as np

from bagmill.model.episode import Array, Episode
from bagmill.model.facts import Outcome


def outcome_of(episode: Episode) -> Outcome:
    reward, success, fail = (
        episode.values.get(f"signals.{name}", np.empty(0)) for name in ("reward", "success", "fail")
    )
    total = float(np.nansum(reward, dtype=np.float64)) if np.isfinite(reward).any() else np.nan
    return Outcome(total if np.isfinite(total) else None, *_once_and_at_end(success), *_once_and_at_end(fail))


def _once_and_at_end(values: Array) -> tuple[bool | None, bool | None]:
    flags = np.nan_to_num(values).astype(bool)
    return (bool(flags.any()), bool(flags[-1].any())) if flags.size else (None, None)
