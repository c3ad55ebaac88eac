"""What is known of one topic: its fields, its rate and its clock."""

from dataclasses import dataclass, field

import numpy as np

from bagmill.align.clock import Clock
from bagmill.align.envelope import SHARED_NS
from bagmill.align.stamps import has_stamps, mend_strays, period_of, rate_of
from bagmill.media.statistics import PictureInfo
from bagmill.model.episode import Times
from bagmill.model.units import SECOND
from bagmill.readers.datasets.topics import TYPE_PREFIX


@dataclass
class FieldInfo:
    size: int
    names: list[str] = field(default_factory=list)  # of the joints that have a value
    is_pose: bool = False


@dataclass
class TopicInfo:
    topic: str
    type: str
    count: int = 0
    duration_s: float = 0
    rate_hz: float | None = None
    longest_gap_s: float | None = None
    is_regular: bool = False
    clock: str = "no stamps"
    lag_s: float | None = None
    fields: dict[str, FieldInfo] = field(default_factory=dict)
    order_varies: bool = False
    frames: dict[str, str] = field(default_factory=dict)  # for tf: each frame's parent
    picture: PictureInfo | None = None
    problem: str | None = None

    @property
    def kind(self) -> str:
        return self.type.replace(".", "/").rpartition("/")[2]

    @property
    def is_array(self) -> bool:
        return self.type.startswith(TYPE_PREFIX)


def describe_times(info: TopicInfo, log_ns: Times, stamp_ns: Times) -> None:
    # Where log time was reset, sorting would lay the stretches over each other, so the longest one is measured.
    stretch = max(np.split(np.arange(len(log_ns)), np.flatnonzero(np.diff(log_ns) < -SECOND) + 1), key=len)
    order = stretch[np.argsort(log_ns[stretch], kind="stable")]
    log_ns = times = log_ns[order]
    if has_stamps(stamp_ns):
        clock, times = Clock.of(log_ns, mend_strays(log_ns, stamp_ns[order])[0], camera=info.picture is not None)
        info.clock, info.lag_s = _describe(clock), clock.stretches[0].lag.lag_ns / SECOND
    times = np.sort(times)
    intervals, period = np.diff(times), period_of(times)
    info.duration_s = int(times[-1] - times[0]) / SECOND
    if period:
        info.rate_hz, info.longest_gap_s = rate_of(times), int(intervals.max()) / SECOND
        info.is_regular = bool(len(intervals) > 8 and np.mean(intervals < 1.5 * period) > 0.6)


def _describe(clock: Clock) -> str:
    lag = clock.stretches[0].lag
    seconds = lag.lag_ns / SECOND
    if clock.is_simulated:
        text = f"stamps run at {1 - lag.drift:.2f} times log time" if abs(lag.drift) > 0.02 else "stamps lag unevenly"
    elif 0 <= lag.lag_ns < SHARED_NS:
        text = f"logged {seconds * 1000:.1f} ms after its stamps"
    else:
        amount = f"{abs(seconds) / 86400:,.0f} days" if abs(seconds) > 2 * 86400 else f"{abs(seconds):,.3f} s"
        text = f"stamps {amount} {'behind' if seconds > 0 else 'ahead of'} log time"
    if lag.kind == "drifting" and not clock.is_simulated:
        text += f", drifting by {lag.drift * 1e6:+.0f} ppm"
    return text + "".join(f", jumps by {jump.size_ns / SECOND:+.2f} s" for jump in clock.jumps[:3])
