"""Keeps streams of one exposure together, such as colour and depth or a stereo pair, where each drops frames."""

from dataclasses import replace

import numpy as np

from bagmill.align.aligned_signal import AlignedSignal
from bagmill.align.series import Series
from bagmill.model.episode import Array, Times

_SHARED = 0.6  # the least share of equal stamps; cameras that run apart have none equal to the nanosecond
_SAME_RATE = 1.25


def paired(cameras: list[AlignedSignal], latencies: dict[str, float | None]) -> list[AlignedSignal]:
    """Each camera without the frames that a partner lacks, and at the first partner's times."""
    groups: list[list[AlignedSignal]] = []
    for camera in (candidate for candidate in cameras if not candidate.mapping.on_change):
        group = next((members for members in groups if _are_partners(members[0], camera, latencies)), None)
        groups.append([camera]) if group is None else group.append(camera)
    return [partner for group in groups if len(group) > 1 for partner in _in_step(group)]


def _are_partners(first: AlignedSignal, other: AlignedSignal, latencies: dict[str, float | None]) -> bool:
    [first_frames], [other_frames] = first.series, other.series
    slower, quicker = sorted((first_frames.period_ns, other_frames.period_ns), reverse=True)
    if not quicker or slower > _SAME_RATE * quicker or _is_in(other_frames, first_frames).mean() < _SHARED:
        return False
    # Depth has its colour camera's latency unless it is given one. Latencies far apart say that the stamps mislead.
    inherits = latencies[other.name] is None and other.name.startswith("depth.")
    return inherits or abs(_shift(first_frames, other_frames)) < quicker / 2


def _is_in(series: Series, other: Series) -> Array:
    return np.isin(series.original_ns, other.original_ns)


def _shift(series: Series, partner: Series) -> int:
    _, rows, other = np.intersect1d(series.original_ns, partner.original_ns, return_indices=True)
    return int(np.median(series.time_ns[rows] - partner.time_ns[other]))


def _partner_times(series: Series, other: Series) -> tuple[Times, Array]:
    """Each frame's time as the partner has it, and whether the partner has that frame.

    A coarse clock gives several frames one stamp.
    """
    nearest = np.searchsorted(other.time_ns[:-1] + np.diff(other.time_ns) // 2, series.time_ns)
    is_near = abs(other.time_ns[nearest] - series.time_ns) < other.period_ns / 2
    has_partner = is_near & (other.original_ns[nearest] == series.original_ns)
    return np.where(has_partner, other.time_ns[nearest], series.time_ns), has_partner


def _in_step(group: list[AlignedSignal]) -> list[AlignedSignal]:
    streams = [member.series[0] for member in group]
    streams = [replace(frames, time_ns=frames.time_ns + _shift(streams[0], frames)) for frames in streams]
    streams = [replace(frames, time_ns=_partner_times(frames, streams[0])[0]) for frames in streams]
    cameras = []
    for camera, stream in zip(group, streams, strict=True):
        kept = np.ones(len(stream.time_ns), bool)
        for partner in streams:
            # A partner's long silence is left to split the episode under its own name.
            after = np.searchsorted(partner.time_ns, stream.time_ns)
            silences = np.diff(partner.time_ns, prepend=0, append=np.iinfo(np.int64).max)[after]
            is_running = (after > 0) & (silences <= (camera.mapping.max_gap_s or 0) * 1e9 + 4.5 * partner.period_ns)
            kept &= _partner_times(stream, partner)[1] | ~is_running
        cameras.append(replace(camera, series=[stream.take(kept)]))
    return cameras
