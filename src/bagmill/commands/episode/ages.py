"""How old each signal's sample is at each step. A sample from just after its step has a negative age."""

from datetime import datetime
from typing import Any

import numpy as np

from bagmill.commands.episode.opened_episode import OpenedEpisode
from bagmill.model.dates import is_date
from bagmill.model.episode import Array
from bagmill.model.units import SECOND


def ages_s(episode: OpenedEpisode) -> dict[str, Array]:
    """The ages by signal; NaN where a step used no sample."""
    ages = {}
    for timing in (timing for timing in episode.row["sources"] if timing["source"] in episode.stamps):
        stamps = episode.stamps[timing["source"]]
        if (known := stamps != 0).any():
            ages[timing["source"]] = np.where(
                known, _age_s(episode, timing, known) + (timing["latency_s"] or 0), np.nan
            )
    return ages


def _age_s(episode: OpenedEpisode, timing: dict[str, Any], known: Array) -> Array:
    row, stamps = episode.row, episode.stamps[timing["source"]]
    if timing["clock"] == "log":
        first_ns = round(datetime.fromisoformat(row["recorded_at"]).timestamp() * 1e6) * 1000
        if not is_date(row["log_start_ns"]):  # `recorded_at` may then be a label's
            first_ns = row["log_start_ns"]
        since_ns = np.linspace(0, row["log_end_ns"] - row["log_start_ns"], len(stamps))
        return np.asarray((first_ns - stamps + since_ns) / SECOND)
    age_s: Array = (episode.time_ns - stamps) / SECOND
    if timing["clock"] != "other":
        return age_s
    # The catalog has another clock's offset as it was at the capture's start, and its drift from then on.
    drift = (timing["drift_ppm"] - row["sources"][0]["drift_ppm"]) / 1e6
    since_s = int(row["episode_id"].rpartition("-")[2]) / 1000 + row["cut_start_s"] + np.arange(len(age_s)) / row["fps"]
    age_s -= timing["offset_s"] + drift * since_s
    # After a jump of either clock that offset no longer holds, but steps still take the samples nearest to them.
    usual_s = float(np.median(age_s[known])) + (timing["latency_s"] or 0)
    return age_s - usual_s if abs(usual_s) > 0.2 and not timing["source"].startswith("action.") else age_s


def gaps(episode: OpenedEpisode, ages: dict[str, Array]) -> dict[str, list[list[int]]]:
    """By signal, the half-open ranges of steps near which a state or a camera has no sample, though one was due."""
    found = {}
    for timing in episode.row["sources"]:
        if (name := timing["source"]) in ages and timing["rate_hz"] and name.startswith(("state", "cameras", "depth")):
            is_far = np.abs(ages[name]) > max(0.75 / timing["rate_hz"], 0.5 / episode.row["fps"])
            if is_far.any():
                found[name] = np.flatnonzero(np.diff(is_far, prepend=False, append=False)).reshape(-1, 2).tolist()
    return found
