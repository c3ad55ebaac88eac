"""Finds where two publishers give different values for the same joints, so that neither can be trusted."""

from collections.abc import Iterator

import numpy as np

from bagmill.align.aligned_signal import AlignedSignal
from bagmill.align.bad_readings import Quantity, quantity_of
from bagmill.align.defects import Defect
from bagmill.align.series import Series
from bagmill.errors import listed
from bagmill.model.episode import Array, Times
from bagmill.model.excursions import Excursions, excursions, second_track, usual_change
from bagmill.model.units import SECOND
from bagmill.project.mappings import OVER_THE_STEP

_LEAST_SHARE = 0.02  # as a share of the part's travel; publishers that differ by less agree
_AT_ONCE_NS = SECOND // 2  # a publisher that holds the topic for longer has taken over
_CROSSING_NS = 2 * SECOND  # while two tracks cross, no leap shows
_LONGEST_TURN = 4  # rows
_SHORT_RUNS, _LONG_RUN = {"position": 2, "command": 3}, 10


def rival_publishers(signal: AlignedSignal, *, is_sampled: bool = False) -> Iterator[Defect]:
    """Where the signal alternates between publishers.

    Where the signal `is_sampled`, a loop has read the publishers, so their own rates do not show.
    """
    quantity, topics = quantity_of(signal.name, signal.mapping), listed(signal.mapping.topics)
    is_summed_up = getattr(signal.mapping, "resample", None) in OVER_THE_STEP
    if is_summed_up and quantity in ("other", "rate"):  # its leaps are what it is recorded for
        return
    # An observation's frame numbers, counters and flags may leap freely.
    for series in (part for part in signal.series if quantity != "other" or part.values.dtype.kind == "f"):
        for column, leaps in _disagreements(series, quantity, is_sampled=is_sampled):
            name = signal.names[series.columns[column]]
            reason = (
                f"{signal.name} ({topics}) alternates between two tracks, as when two publishers disagree or a "
                f"driver errs: {name} leaps by up to {abs(leaps.heights).max():.3g} and back "
                f"{len(leaps.starts):,} times. If two nodes publish it, record only the one that is in charge."
            )
            starts, ends = series.time_ns[leaps.starts - 1], series.time_ns[leaps.ends]
            is_first = np.append(True, starts[1:] - ends[:-1] > _CROSSING_NS)
            for start, end in zip(starts[is_first].tolist(), ends[np.roll(is_first, -1)].tolist(), strict=True):
                yield Defect("impossible_values", signal.name, start - _CROSSING_NS, end + _CROSSING_NS, reason)


def _disagreements(series: Series, quantity: Quantity, *, is_sampled: bool) -> Iterator[tuple[int, Excursions]]:
    """Each column in which a second publisher shows, with the samples that show it."""
    extents = series.extents
    if len(series.time_ns) < 5 or series.planned_until_ns is not None:
        return
    # An encoder may flicker by a tick. The median keeps a gripper in its own unit from setting the scale for joints.
    travel, magnitude = (np.maximum(extent, np.median(extent)) for extent in (extents.ranges, extents.magnitudes))
    least = np.maximum(np.maximum(_LEAST_SHARE * travel, 0.005 * magnitude), 0.01)
    columns = {column: least[column] for column in np.flatnonzero(extents.largest_changes > least).tolist()}
    for column, height in () if is_sampled else columns.items():
        leaps = excursions(series.values, column, height)
        if len(leaps.starts):
            is_rival = _from_another_topic(series, leaps) | _in_rhythm(
                series.values[:, column], leaps, height, quantity
            )
            if is_rival.any():
                yield column, Excursions(*(field[is_rival] for field in leaps))
    # A command may be a tap on a key, and a force may be a blow. A position cannot leap at all.
    yield from (
        second_track(series.values, columns, _LONGEST_TURN if is_sampled else 1).items()
        if quantity == "position"
        else ()
    )


def _from_another_topic(series: Series, leaps: Excursions) -> Array:
    """Which leaps are a sample of one topic amid those of another, which goes on as if it had not been sent."""
    if series.publishers is None:
        return np.zeros(len(leaps.starts), bool)
    before, sender, after = (series.publishers[rows] for rows in (leaps.starts - 1, leaps.starts, leaps.ends))
    is_amid = series.time_ns[leaps.ends] - series.time_ns[leaps.starts - 1] < _AT_ONCE_NS
    return np.asarray((before == after) & (sender != before) & is_amid)


def _in_rhythm(readings: Array, leaps: Excursions, least: float, quantity: Quantity) -> Array:
    """Which leaps come at a steady rate, as a publisher's do. Noise, contacts and taps on a key have no rate."""
    regular, usual = np.zeros(len(leaps.starts), bool), None
    for side in map(np.flatnonzero, (leaps.heights > 0, leaps.heights < 0, leaps.heights)):
        if len(side) < 3:
            continue
        intervals, heights = np.diff(leaps.starts[side]), abs(leaps.heights[side])
        # Rates that are no multiples of each other move a sample by one place.
        is_even = abs(intervals - np.median(intervals)) <= max(1, 0.05 * np.median(intervals))
        is_alike = abs(np.diff(heights)) < 0.3 * heights[1:]
        regular[side[_in_runs(is_even & is_alike, _LONG_RUN)]] = True
        usual = usual_change(readings) if usual is None else usual
        is_seldom = np.median(intervals) >= 20
        is_high = np.minimum(heights[1:], heights[:-1]) > max((5 if is_seldom else 30) * usual, 5 * least)
        # A few are enough where they stand far out from a signal that moves, or are too far apart for a hand to time.
        if (usual or is_seldom) and is_even.mean() > 0.7:
            regular[side[_in_runs(is_even & is_high, _SHORT_RUNS.get(quantity, _LONG_RUN))]] = True
    return regular


def _in_runs(is_linked: Array, least: int) -> Times:
    """Given which neighbours are linked, the items in chains of at least so many links."""
    runs = np.flatnonzero(np.diff(is_linked, prepend=False, append=False)).reshape(-1, 2)
    chains = [np.arange(start, end + 1) for start, end in runs[runs[:, 1] - runs[:, 0] >= least]]
    return np.concatenate([np.empty(0, np.int64), *chains])
