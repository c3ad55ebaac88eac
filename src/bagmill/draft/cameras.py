"""Chooses the cameras, and the rate of the steps."""

import re

from bagmill.draft.guess import Guess
from bagmill.draft.vocabulary import array_name, short_name
from bagmill.overview.capture import Overview
from bagmill.overview.topic_info import TopicInfo
from bagmill.project.layout import Layout, built_in_layouts

_TRANSPORT = re.compile(r"/(compressed|compressedDepth|ffmpeg|foxglove)$")
_NTSC_RATES = (23.976, 29.97, 59.94)
_LEAST_FPS, _MOST_FPS = 0.01, 50  # the least that a profile may have, and the most that is drafted with no camera
_LEADING_CAMERA_HZ, _LEADING_COMMAND_HZ = 9, 4  # a slower one does not set the rate


def add_cameras(guess: Guess, topics: list[TopicInfo], overview: Overview) -> None:
    states, chosen = [info for info in topics if info.topic in guess.topics("state")], dict[str, TopicInfo]()
    longest, stepping = max((info.duration_s for info in states), default=0), overview.stepping
    depths = {info.topic for info in topics if info.picture and info.picture.is_depth}
    # Of one camera's transports, a compressed one is the quickest to convert, but JPEG makes mere grey of depth.
    for info in sorted(
        (i for i in topics if i.picture), key=lambda i: (i.topic not in depths, "/compressed" not in i.topic)
    ):
        is_rare = not info.is_array and ((info.rate_hz or 0) < 1 or info.count < 5)
        if not stepping and (is_rare or info.duration_s < longest / 4):
            guess.left_out[info.topic] = f"its {info.count} pictures cover only {info.duration_s:.2f} s"
        elif (twin := chosen.setdefault(_TRANSPORT.sub("", info.topic), info)) is not info:
            guess.left_out[info.topic] = f"{twin.topic} has the same pictures"
    flip = _flip(guess, overview)
    for info in sorted((info for info in topics if info in chosen.values()), key=_rank):
        assert info.picture
        is_depth, comment = info.topic in depths, f"{info.picture.width}x{info.picture.height}"
        if info.is_array:
            name = array_name(info.topic, "camera", "rgb", "depth", "colors").removesuffix("_depth" * is_depth)
        else:
            alike = [other.topic for other in chosen.values() if (other.topic in depths) == is_depth]
            name = short_name(
                re.sub(r"(aligned_)?depth\w*", "", info.topic) if is_depth else info.topic, alike, "camera"
            )
            comment += f" {info.picture.encoding}, {info.rate_hz:.4g} Hz; {info.clock}"
        if states and info.lag_s is not None and 0.2 <= info.lag_s - (states[0].lag_s or 0) <= 1:
            comment += ". Add `clock: header` if it is only slow, or `clock: own` if it has another clock"
        guess.add("depth" if is_depth else "cameras", name, comment, topic=info.topic, flip=flip)
        if info.problem:
            guess.notes.append(f"{info.topic} {info.problem} Until then, such episodes stay out.")


def _rank(info: TopicInfo) -> tuple[object, ...]:
    """A bag's first camera leads the grid. It is the slowest that is quick enough, so that few frames repeat."""
    rate, is_on_wrist = info.rate_hz or 0, bool(re.search("wrist|hand|grip", info.topic))
    return () if info.is_array else (rate < _LEADING_CAMERA_HZ, round(rate / 3), is_on_wrist, info.topic)


def _flip(guess: Guess, overview: Overview) -> str | None:
    """A known layout flips what its simulator rendered. Real rigs use the same names, with upright pictures."""
    layout = overview.layout or Layout()
    if layout.flip == "vertical" and layout in built_in_layouts() and not overview.is_simulated:
        guess.notes.append(
            "The files show no simulator, so no picture is flipped. If they are upside down, set `flip`."
        )
        return None
    return None if layout.flip == "none" else layout.flip


def set_rate(guess: Guess, topics: list[TopicInfo], overview: Overview) -> None:
    """What a set states; or else the first camera's rate; or else the lower of the state's and its commands'."""
    stepping, layout, by_topic = overview.stepping, overview.layout or Layout(), {info.topic: info for info in topics}
    cameras, depths, states, commands = (
        [by_topic[line.topics[0]] for line in guess.groups[group].values() if line.topics[0] in by_topic]
        for group in ("cameras", "depth", "state", "action")
    )
    if stepping and not stepping.fps:
        guess.fps = layout.usual_fps or (10 if any(info.topic == "/is_first" for info in overview.topics) else 30)
        guess.fps_comment = "a guess: the files state no rate, and this is a usual one. Changing it keeps every row"
        guess.notes.append(f"The files state no rate, so `fps: {guess.fps:g}` is a guess. Correct it if you know it.")
    elif stepping and stepping.fps and not stepping.fps_is_measured:
        guess.fps, guess.fps_comment = stepping.fps, "as the files or their layout state it; any other resamples"
    elif states:
        steady = [info for info in commands if info.is_regular and (info.rate_hz or 0) >= _LEADING_COMMAND_HZ]
        quickest = max(steady, key=lambda info: info.rate_hz or 0, default=states[0])
        leader = next(iter(cameras + depths), min(quickest, states[0], key=lambda info: info.rate_hz or 30))
        rate = (stepping and stepping.fps) or min(leader.rate_hz or 30, _MOST_FPS if not (cameras or depths) else 1e4)
        usual = [fps for fps in (*_NTSC_RATES, round(rate)) if abs(fps - rate) < rate * (0.0003 if fps % 1 else 0.02)]
        guess.fps = min(usual, key=lambda fps: abs(fps - rate), default=max(round(rate, 1 + (rate < 1)), _LEAST_FPS))
        guess.fps_comment = f"the rate of {leader.topic}" + ", capped" * (rate < 0.98 * (leader.rate_hz or 0))
