"""Takes a number such as PX4's `timestamp` for a message's stamp, where it keeps pace with the recorder's clock."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from bagmill.model.episode import Array, Times
from bagmill.model.units import MILLISECOND, NS_BY_UNIT, as_ns
from bagmill.readers.fields import is_structure, members
from bagmill.readers.signal import Signal

_NAME = re.compile(r"((time_?)?stamp|u?time|t)(_?(s|secs?|seconds|[mun]s(ec)?))?", re.IGNORECASE)
_JITTER_NS, _DRIFT = 10 * MILLISECOND, 0.002
_COARSEST_NS = 110 * MILLISECOND


def stamp_field(message: Any) -> str | None:
    """The path of the number that may be a message's stamp."""
    for prefix, holder in (("header.", getattr(message, "header", None)), ("", message)):
        fields = members(holder) if is_structure(holder) else {}
        names = [name for name, value in fields.items() if type(value) in (int, float) and _NAME.fullmatch(name)]
        if names:
            return prefix + max(names, key=lambda name: "stamp" in name.lower())
    return None


def with_stamps(signal: Signal, numbers: dict[str, Signal]) -> Signal:
    """The signal with stamps for its tracks that have none. `numbers` has the values of each topic's `stamp_field`."""
    tracks = []
    for track in signal.tracks:
        if track.topic in numbers and not track.stamp_ns.any() and (stamped := _stamps(numbers[track.topic])):
            order, stamps = stamped
            rows = np.minimum(np.searchsorted(order, track.order), len(order) - 1)
            track = replace(track, stamp_ns=np.where(order[rows] == track.order, stamps[rows], 0))
        tracks.append(track)
    return replace(signal, tracks=tuple(tracks))


def _stamps(numbers: Signal) -> tuple[Times, Times] | None:
    """Each message's order in the file, and its stamp. JSON may give the whole numbers a track of their own."""
    if not numbers.tracks:
        return None
    columns = zip(*((track.order, track.log_ns, track.values[:, 0]) for track in numbers.tracks), strict=True)
    order, log_ns, values = map(np.concatenate, columns)
    rows = np.flatnonzero((values > 0) & (values < 2**62))
    rows = rows[np.lexsort((order[rows], log_ns[rows]))]
    changes = np.diff(values[rows])
    if np.count_nonzero(changes > 0) < 7 or (changes < 0).mean() > 0.2:
        return None
    # Whole seconds, and the like, tell less than the log times do.
    tick = np.median(changes[changes > 0]) if (changes == 0).mean() > 0.2 else 0
    for unit_ns in dict.fromkeys(NS_BY_UNIT.values()):
        fits = tick * unit_ns < _COARSEST_NS and values[rows].max() < 2**62 / unit_ns
        if fits and _keeps_pace(values[rows], unit_ns, log_ns[rows]):
            rows = rows[np.argsort(order[rows])]
            stamps = as_ns(values[rows], unit_ns)
            # At today's dates a float steps by 238 ns, which is no part of the time that was meant.
            return order[rows], (stamps + 500) // 1000 * 1000 if values.dtype.kind == "f" else stamps
    return None


def _keeps_pace(values: Array, unit_ns: int, log_ns: Times) -> bool:
    """Whether the least lag of the values is the same in each quarter of the recording, but for one step of a clock."""
    elapsed = log_ns - log_ns[0]
    quarters = np.array_split(elapsed - (values - values[0]) * float(unit_ns), 4)
    change = np.median(abs(np.diff([quarter.min() for quarter in quarters])))
    return bool(change <= min(_JITTER_NS + _DRIFT * elapsed[-1] / 4, 0.02 * elapsed[-1]))
