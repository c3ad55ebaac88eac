"""The flags, and the finding that says where and why one was raised."""

from typing import NamedTuple

from bagmill.project.checks import WRONG_DATA

KEPT_OUT: tuple[str, ...] = WRONG_DATA  # of a dataset, unless it lists the flag under `allow`
ADVICE = (
    *("dark_camera", "dropped_frames", "tracking_error", "no_motion"),
    *("action_equals_state", "camera_latency", "outlier"),
)
# These depend on the other episodes, so only the catalog has them: a new capture rewrites no exported episode.
AMONG_OTHERS = ("duplicate", "outlier")
EXCLUDE = "exclude"  # the label by which a person keeps an episode out


class Finding(NamedTuple):
    flag: str
    source: str | None
    start_s: float  # from the episode's first step
    end_s: float
    value: float | None
    detail: str
