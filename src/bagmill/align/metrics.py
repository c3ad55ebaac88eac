"""What an episode's per-step signals add up to."""

from typing import Any

import numpy as np

from bagmill.model.episode import Episode


def episode_metrics(episode: Episode) -> dict[str, Any]:
    """Each is None where there is no signal for it."""
    found = {name: episode.values.get(f"signals.{name}", np.empty(0)) for name in ("reward", "success", "fail")}
    total = float(np.nansum(found["reward"], dtype=np.float64)) if np.isfinite(found["reward"]).any() else np.nan
    metrics: dict[str, Any] = {"return": total if np.isfinite(total) else None}
    for name in ("success", "fail"):
        flags = np.nan_to_num(found[name]).astype(bool)
        metrics[f"{name}_once"] = bool(flags.any()) if flags.size else None
        metrics[f"{name}_at_end"] = bool(flags[-1].any()) if flags.size else None
    return metrics
