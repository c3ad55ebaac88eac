"""A capture of several bags that were recorded side by side. The first has the state, and gives the capture's time."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bagmill.model.units import SECOND
from bagmill.readers.files import AnyFile
from bagmill.readers.message import LogRange
from bagmill.readers.reports import Reports
from bagmill.readers.signal import Signal, Track

_MARGIN_NS = SECOND // 4  # so that the first and the last step have samples on both sides
_LATE_NS = 5 * SECOND  # an operator gives the verdict after stopping


class JoinedBags(list[AnyFile]):
    """The files of all the bags in turn."""

    def __init__(self, bags: Sequence[Sequence[AnyFile]]) -> None:
        super().__init__(file for bag in bags for file in bag)
        self.bags = bags


def signal_within(signal: Signal, span: LogRange, *, is_held: bool) -> Signal:
    """Another recorder may have run for much longer. What it has from before matters only if it is still in force."""
    first_ns, tracks = span.first_ns - _MARGIN_NS, []
    latest = [int(track.log_ns.max(initial=0, where=track.log_ns < first_ns)) for track in signal.tracks]
    for track, latest_ns in zip(signal.tracks, latest, strict=True):
        # A plan or a stop ends the plans before it.
        is_in_force = is_held and latest_ns and (track.due_ns is None or latest_ns == max(latest))
        kept = _between(track, latest_ns if is_in_force else first_ns, span.last_ns + _MARGIN_NS)
        if len(kept.log_ns):
            tracks.append(_sent_from(kept, first_ns) if is_in_force else kept)
    return replace(signal, tracks=tuple(tracks))


def _sent_from(track: Track, first_ns: int) -> Track:
    """The track with its earlier message moved to this time, or the state would seem to have begun late."""
    shift = np.maximum(first_ns - track.log_ns, 0)
    if track.due_ns is not None:
        track = replace(track, due_ns=track.due_ns - shift)
    return replace(track, log_ns=track.log_ns + shift, stamp_ns=np.where(track.stamp_ns, track.stamp_ns + shift, 0))


def reports_within(name: str, reports: Reports, span: LogRange) -> Reports:
    """A verdict or an event from before is another take's, while any other last word still holds."""
    if not (track := reports.track):
        return reports
    first_ns, last_ns = span.first_ns - _MARGIN_NS, span.last_ns + _MARGIN_NS
    if name == "labels.success":
        # The first such message may be late; any further one is of the next take.
        late = track.log_ns[(track.log_ns > last_ns) & (track.log_ns < last_ns + _LATE_NS)]
        is_missing = not ((track.log_ns >= span.first_ns) & (track.log_ns <= last_ns)).any()
        first_ns, last_ns = span.first_ns, int(late.min()) if is_missing and len(late) else last_ns
    elif name not in ("episodes.start", "episodes.stop", "labels.exclude") and (track.log_ns < first_ns).any():
        first_ns = int(track.log_ns[track.log_ns < first_ns].max())
    kept = _between(track, first_ns, last_ns)
    return replace(reports, track=kept if len(kept.log_ns) else None)


def _between(track: Track, first_ns: int, last_ns: int) -> Track:
    is_inside = (track.log_ns >= first_ns) & (track.log_ns <= last_ns)
    return track if is_inside.all() else track.take(np.flatnonzero(is_inside))
