"""Places the frames of a camera whose stamps give only the tick of a coarse clock, by when the frames arrived."""

import numpy as np

from bagmill.align.clock import Clock
from bagmill.align.computers import Computer, Publisher
from bagmill.align.ticks import is_on
from bagmill.errors import CaptureError
from bagmill.model.episode import Times
from bagmill.model.units import MILLISECOND, SECOND

_DOUBT_NS = 25 * MILLISECOND
_SLOW_NS = SECOND // 24  # a quicker camera is placed well enough by spreading its frames over each tick


def within_ticks(camera: Publisher, spread_ns: Times, computer: Computer, robot: Clock) -> Times:
    """Each frame at its arrival, less the one delay that puts all frames within their ticks."""
    if spread_ns[-1] - spread_ns[0] < _SLOW_NS * (len(spread_ns) - 1):
        return spread_ns
    track, (leader, leader_ns) = camera.track, computer.members[0]
    ticks_ns = spread_ns - np.where(track.stamp_ns, camera.stamp - track.stamp_ns, 0)
    if logs_ticks := is_on(leader.track.stamp_ns, track.log_ns):
        # Log times that are just as coarse tell nothing, but the joint messages around a frame in the file do.
        rows = np.argsort(leader.track.order)
        since_ns = np.interp(track.order, leader.track.order[rows], leader_ns[rows] - leader_ns[0])
        arrived_ns = leader_ns[0] + since_ns.astype(np.int64)
    else:
        arrived_ns = robot.from_log(track.log_ns)
    longest, latest = np.quantile(arrived_ns - ticks_ns, [0.02, 0.98])
    shortest = latest - camera.tick_ns if logs_ticks else max(latest - camera.tick_ns, 0)
    if abs(longest - shortest) > 2 * _DOUBT_NS + MILLISECOND:
        raise CaptureError(
            f"{camera.title} is stamped by a clock that ticks only every {camera.tick_ns / SECOND:.2f} s, and nothing "
            "tells where in its tick each frame was taken. Publish /clock at 100 Hz or more. If its frames are taken "
            "just at their stamps, set `clock: header` on it."
        )
    return np.asarray(np.clip(arrived_ns - round((longest + shortest) / 2), ticks_ns, ticks_ns + camera.tick_ns - 1))
