"""Guesses which topics are cameras, and which one leads."""

import re

from bagmill.draft.guess import Guess, short_name
from bagmill.draft.overview import TopicInfo

_TRANSPORT = re.compile(r"/(compressed|compressedDepth|ffmpeg|foxglove)$")


def guess_cameras(guess: Guess, pictures: list[TopicInfo], states: list[TopicInfo]) -> None:
    longest, chosen = max((info.duration_s for info in states), default=0), dict[str, TopicInfo]()
    for info in sorted(pictures, key=_preference):
        if (info.rate_hz or 0) < 1 or info.duration_s < longest / 4 or info.count < 5:
            guess.left_out[info.topic] = f"it has only {info.count} pictures"
        elif (twin := chosen.setdefault(_TRANSPORT.sub("", info.topic), info)) is not info:
            guess.left_out[info.topic] = f"{twin.topic} has the same pictures"
    guess.cameras = sorted(chosen.values(), key=_rank)
    for info in guess.cameras:
        assert info.picture is not None
        comment = (
            f"{info.picture.width}x{info.picture.height} {info.picture.encoding}, {info.rate_hz:.4g} Hz; {info.clock}"
        )
        if states and info.lag_s is not None and 0.2 <= info.lag_s - (states[0].lag_s or 0) <= 1:
            comment += ". Add `clock: header` if it is only slow, or `clock: own` if it has another clock"
        alike = [
            camera.topic
            for camera in guess.cameras
            if camera.picture and camera.picture.is_depth == info.picture.is_depth
        ]
        name = short_name(
            re.sub(r"(aligned_)?depth\w*", "", info.topic) if info.picture.is_depth else info.topic, alike, "camera"
        )
        guess.add("depth" if info.picture.is_depth else "cameras", name, comment, topic=info.topic)


def _preference(info: TopicInfo) -> tuple[bool, bool]:
    """A sort key for one camera's transports.

    A compressed one is the quickest to convert, but JPEG makes mere grey of depth.
    """
    return not (info.picture and info.picture.is_depth), not info.topic.endswith(("compressed", "compressedDepth"))


def _rank(info: TopicInfo) -> tuple[object, ...]:
    """A sort key for cameras.

    The first leads the grid, and is the slowest that is quick enough, so that few frames are repeated.
    """
    rate, is_depth = info.rate_hz or 0, bool(info.picture and info.picture.is_depth)
    return is_depth, rate < 9, round(rate / 3), bool(re.search("wrist|hand|grip", info.topic)), info.topic
