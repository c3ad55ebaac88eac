"""Keeps streams of one exposure together, such as colour and depth or a stereo pair, where each drops frames."""

from dataclasses import replace

import numpy as np

from bagmill.align.aligned_signal import AlignedSignal
from bagmill.align.series import Series
from bagmill.model.episode import Array, Times

_SHARED = 0.6  # of the stamps, which no two cameras that run apart have in common to the nanosecond
_SAME_RATE = 1.25


def paired(cameras: list[AlignedSignal], latencies: dict[str, float | None]) -> list[AlignedSignal]:
    """Each camera without the frames that a partner lacks, and at the first partner's times."""
    groups: list[list[AlignedSignal]] = []
    for camera in (each for each in cameras if not each.settings.on_change):
        group = next((each for each in groups if _are_partners(each[0], camera, latencies)), None)
        groups.append([camera]) if group is None else group.append(camera)
    return [each for group in groups if len(group) > 1 for each in _in_step(group)]


def _are_partners(first: AlignedSignal, other: AlignedSignal, latencies: dict[str, float | None]) -> bool:
    [ours], [theirs] = first.series, other.series
    slower, quicker = sorted((ours.period_ns, theirs.period_ns), reverse=True)
    if not quicker or slower > _SAME_RATE * quicker or _is_in(theirs, ours).mean() < _SHARED:
        return False
    # Depth has its colour camera's latency unless it is given one. Latencies far apart say that the stamps mislead.
    inherits = latencies[other.name] is None and other.name.startswith("depth.")
    return inherits or abs(_shift(ours, theirs)) < quicker / 2


def _is_in(series: Series, other: Series) -> Array:
    return np.isin(series.original_ns, other.original_ns)


def _shift(ours: Series, theirs: Series) -> int:
    _, own, other = np.intersect1d(ours.original_ns, theirs.original_ns, return_indices=True)
    return int(np.median(ours.time_ns[own] - theirs.time_ns[other]))


def _partner_times(series: Series, other: Series) -> tuple[Times, Array]:
    """Each frame's time, as its partner has it, and whether it has one. A coarse clock gives several one stamp."""
    nearest = np.searchsorted(other.time_ns[:-1] + np.diff(other.time_ns) // 2, series.time_ns)
    is_near = abs(other.time_ns[nearest] - series.time_ns) < other.period_ns / 2
    has_partner = is_near & (other.original_ns[nearest] == series.original_ns)
    return np.where(has_partner, other.time_ns[nearest], series.time_ns), has_partner


def _in_step(group: list[AlignedSignal]) -> list[AlignedSignal]:
    streams = [each.series[0] for each in group]
    streams = [replace(each, time_ns=each.time_ns + _shift(streams[0], each)) for each in streams]
    streams = [replace(each, time_ns=_partner_times(each, streams[0])[0]) for each in streams]
    found = []
    for camera, stream in zip(group, streams, strict=True):
        kept = np.ones(len(stream.time_ns), bool)
        for partner in streams:
            # A partner's long silence is left to split the episode under its own name.
            after = np.searchsorted(partner.time_ns, stream.time_ns)
            silences = np.diff(partner.time_ns, prepend=0, append=np.iinfo(np.int64).max)[after]
            is_running = (after > 0) & (silences <= (camera.settings.max_gap_s or 0) * 1e9 + 4.5 * partner.period_ns)
            kept &= _partner_times(stream, partner)[1] | ~is_running
        found.append(replace(camera, series=[stream.take(kept)]))
    return found
