"""Takes of a simulated and of a real robot, faults to plant in them, and oddities that are no fault."""

import io
import json
from dataclasses import dataclass, replace
from functools import cache

import av
import numpy as np
import pyarrow.parquet as pq
from PIL import Image

import rig
from bagmill.demo import cameras, physics, tasks

FPS = 30
SIZE = (160, 120)


@dataclass(frozen=True)
class Take:
    """Times are seconds. `truth` is the source and span of what was planted."""

    names: tuple
    arm: tuple  # the columns that are no gripper's
    state_s: np.ndarray
    state: np.ndarray
    command_s: np.ndarray
    commands: np.ndarray
    frame_s: np.ndarray
    frames: list  # JPEG files
    task: str
    truth: tuple | None = None

    @property
    def seconds(self):
        return self.state_s[-1]

    def profile(self):
        def part(topic):
            return {"robot": {"topic": topic, "field": "position", "names": list(self.names)}}

        camera = {"top": {"topic": "/top/image"}}
        return {"fps": FPS, "state": part("/joint_states"), "action": part("/command"), "cameras": camera}

    def write(self, path, start_ns, labels=None, delay_ns=0):
        def sent(topic, kind, times, fields):
            for time, each in zip(times.tolist(), fields, strict=True):
                stamp = start_ns + round(time * rig.SECOND)
                yield rig.Sent(topic, kind, stamp + 10**6 + delay_ns, each | {"header": {"stamp": stamp}})

        def joints(topic, times, rows):
            return sent(topic, "sensor_msgs/msg/JointState", times, ({"position": row} for row in rows))

        pictures = ({"format": "jpeg", "data": each} for each in self.frames)
        messages = [
            *joints("/joint_states", self.state_s, self.state),
            *joints("/command", self.command_s, self.commands),
            *sent("/top/image", "sensor_msgs/msg/CompressedImage", self.frame_s, pictures),
        ]
        return rig.write(path, sorted(messages, key=lambda each: each.log_ns), metadata=labels, compression=None)


def pixels(jpeg):
    return np.asarray(Image.open(io.BytesIO(jpeg)).convert("RGB"))


def small(image):
    return rig.encoded(np.asarray(image.resize(SIZE, Image.Resampling.BOX)))


@cache
def simulated(seed):
    """The demo's arm, drawn with no noise: from a fixed camera for an even seed, and from its wrist for an odd one."""
    random = np.random.default_rng(seed)
    plan = (tasks.pick, tasks.push)[seed // 2 % 2](random)
    command_s, state_s, frame_s = (
        np.arange(first, plan.duration_s, 1 / hz) for first, hz in ((0, 50), (0, 100), (0.013, FPS))
    )
    commands = physics.joint_commands(plan, command_s)
    motion = physics.simulate(plan, command_s, commands)
    grip_s, grips = np.array([(0, tasks.OPEN_M), *plan.grips]).T
    commands = np.c_[commands, grips[np.searchsorted(grip_s, command_s, side="right") - 1]]
    measured = motion.at(state_s)
    state = np.c_[measured.joints + random.normal(0, 1e-4, measured.joints.shape), measured.opening_m]
    filmed = (cameras.film_top, cameras.film_wrist)[seed % 2](plan, motion.at(frame_s))
    frames = [small(Image.open(io.BytesIO(each))) for each in filmed]
    names = ("waist", "shoulder", "elbow", "wrist", "finger")
    return Take(names, (0, 1, 2, 3), state_s, state, command_s, commands, frame_s, frames, plan.task)


@cache
def real(recordings, number):
    """An episode of a Unitree G1, less the latency that bagmill measures in its camera."""
    folder = recordings / "lerobot-v21-g1"
    [names] = json.loads((folder / "meta/info.json").read_text())["features"]["observation.state"]["names"]
    table = pq.read_table(sorted(folder.glob("data/*/*.parquet"))[number])
    state, commands = (np.array(table[key].to_pylist()) for key in ("observation.state", "action"))
    with av.open(str(sorted(folder.rglob("*.mp4"))[number])) as video:
        frames = [small(frame.to_image()) for frame in video.decode(video=0)]
    times = np.arange(len(state)) / FPS
    return Take(
        tuple(names), tuple(range(14)), times, state, times, commands, times[4:] - 0.118, frames[4 : len(times)], "lift"
    )


def there_and_back(take):
    """Twice as long: its second half is the first, played backwards."""
    turn = 2 * take.seconds + 0.01

    def times(each):
        return np.r_[each, turn - each[::-1]]

    def rows(each):
        return np.r_[each, each[::-1]]

    return replace(
        take,
        state_s=times(take.state_s),
        state=rows(take.state),
        command_s=times(take.state_s),
        commands=rows(take.state)[np.minimum(np.arange(2 * len(take.state)) + 6, 2 * len(take.state) - 1)],
        frame_s=times(take.frame_s),
        frames=take.frames + take.frames[::-1],
    )


def compressed(frames, crf):
    """As they come out of H.264, which skips what has not changed."""
    file = io.BytesIO()
    with av.open(file, "w", format="h264") as video:
        stream = video.add_stream(
            "libx264", FPS, options={"crf": str(crf), "g": "30", "preset": "ultrafast", "threads": "1"}
        )
        stream.width, stream.height = SIZE
        for each in frames:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(pixels(each), format="rgb24")))
        video.mux(stream.encode(None))
    with av.open(io.BytesIO(file.getvalue()), format="h264") as video:
        return [rig.encoded(frame.to_ndarray(format="rgb24")) for frame in video.decode(video=0)]


def lively_joint(take, random):
    ranges = np.ptp(take.commands[:, take.arm], axis=0)
    return random.choice(np.array(take.arm)[ranges > 0.4 * ranges.max()])


def busy_span(take, random, columns, least=0.7):
    """Of up to 2 s, or for one in four to the end, in which one of these commands crosses a third of its range."""
    while True:
        start = random.uniform(0.5, take.seconds - 1)
        end = take.seconds + 1 if random.random() < 0.25 else min(start + random.uniform(least, 2), take.seconds - 0.4)
        within = (take.command_s > start) & (take.command_s < min(end, take.seconds) - 0.2)
        ranges = np.ptp(take.commands[:, columns], axis=0)
        if end - start >= least and (np.ptp(take.commands[within][:, columns], axis=0) > ranges.max() / 3).any():
            return start, end


def during(times, span):
    return (times >= span[0]) & (times < span[1])


def frozen_camera(take, random, compressed_share=0.2):
    span = busy_span(take, random, take.arm)
    held = np.flatnonzero(during(take.frame_s, span))
    frames = [take.frames[held[0] if held[0] <= number <= held[-1] else number] for number in range(len(take.frames))]
    frames = compressed(frames, 23) if random.random() < compressed_share else frames
    return replace(take, frames=frames, truth=("cameras.top", *span))


def frozen_video(take, random):
    """The hardest kind of frozen camera, since no two of its pictures need be the same."""
    return frozen_camera(take, random, compressed_share=1)


def stuck_sensor(take, random):
    """One joint's reading, or for one in three, all."""
    column, state = lively_joint(take, random), take.state.copy()
    span = busy_span(take, random, [column])
    rows, columns = np.flatnonzero(during(take.state_s, span)), slice(None) if random.random() < 1 / 3 else column
    state[rows, columns] = state[rows[0], columns]
    return replace(take, state=state, truth=("state.robot", *span))


def state_jump(take, random):
    """Of 0.3 to 1.5 rad in any joint of the arm: for 40 ms, for a second, or for good."""
    start, state = random.uniform(0.4, take.seconds - 0.4), take.state.copy()
    rows = during(take.state_s, (start, start + random.choice([0.04, 1, 99])))
    state[rows, random.choice(take.arm)] += random.choice([-1, 1]) * random.uniform(0.3, 1.5)
    return replace(take, state=state, truth=("state.robot", start - 0.05, start + 0.05))


def dark_camera(take, random):
    """At 2 to 12% of its light, throughout or for a second or two."""
    start, gain = random.uniform(0, take.seconds - 2), random.uniform(0.02, 0.12)
    span = (0, take.seconds + 1) if random.random() < 0.3 else (start, start + random.uniform(1, 2))
    frames = [
        rig.encoded((pixels(each) * gain).astype(np.uint8)) if is_dark else each
        for each, is_dark in zip(take.frames, during(take.frame_s, span), strict=True)
    ]
    return replace(take, frames=frames, truth=("cameras.top", *span))


def dropped_frames(take, random):
    """5 to 25% of them, never so many in a row as to split the episode."""
    lost = np.zeros(len(take.frames), bool)
    places = np.flatnonzero(np.arange(len(lost)) % 3)[2:-2]
    lost[random.choice(places, round(random.uniform(0.05, 0.25) * len(lost)), replace=False)] = True
    frames = [each for each, is_lost in zip(take.frames, lost, strict=True) if not is_lost]
    return replace(take, frames=frames, frame_s=take.frame_s[~lost], truth=("cameras.top", 0, take.seconds))


def tracking_error(take, random):
    """One joint sags from its command by 30 to 60% of the arm's travel, over two seconds."""
    start, state = random.uniform(0.2, take.seconds - 2.2), take.state.copy()
    size = random.choice([-1, 1]) * random.uniform(0.3, 0.6) * np.ptp(take.commands[:, take.arm], axis=0).max()
    state[:, lively_joint(take, random)] += size * np.sin(np.pi * np.clip((take.state_s - start) / 2, 0, 1)) ** 2
    return replace(take, state=state, truth=("state.robot", start, start + 2))


def no_motion(take, random):
    state = take.state[0] + random.normal(0, 10 ** random.uniform(-5, -3), take.state.shape)
    still = {"commands": take.commands[[0] * len(take.commands)], "frames": take.frames[:1] * len(take.frames)}
    return replace(take, state=state, **still, truth=("state.robot", 0, take.seconds))


def action_equals_state(take, random):
    """The commands are copies of the state's messages, of all or of every second one of a fast robot."""
    stride = random.integers(1, 3) if len(take.state) > 2 * len(take.frames) else 1
    copied = {"command_s": take.state_s[::stride], "commands": take.state[::stride]}
    return replace(take, **copied, truth=("state.robot", 0, take.seconds))


def camera_latency(take, random):
    """By 100 to 200 ms, either way."""
    shift = random.choice([-1, 1]) * random.uniform(0.1, 0.2)
    inside = during(take.frame_s + shift, (0, take.seconds))
    frames = [each for each, is_inside in zip(take.frames, inside, strict=True) if is_inside]
    return replace(take, frames=frames, frame_s=take.frame_s[inside] + shift, truth=("cameras.top", 0, take.seconds))


def outlier(take, random):
    """It stops after a third of the task, or has one joint 1.2 to 2 rad from where the others have it."""
    if random.random() < 0.5:
        return part_of(take, 0, take.seconds / 3)
    shift = np.eye(len(take.names))[random.choice(take.arm)] * random.choice([-1, 1]) * random.uniform(1.2, 2)
    return replace(take, state=take.state + shift, commands=take.commands + shift)


def part_of(take, start, end):
    state, commands, frames = (during(each, (start, end)) for each in (take.state_s, take.command_s, take.frame_s))
    return replace(
        take,
        state_s=take.state_s[state],
        state=take.state[state],
        command_s=take.command_s[commands],
        commands=take.commands[commands],
        frame_s=take.frame_s[frames],
        frames=[take.frames[each] for each in np.flatnonzero(frames)],
    )


FAULTS = (
    *(frozen_camera, stuck_sensor, state_jump, dark_camera, dropped_frames, tracking_error, no_motion),
    *(action_equals_state, camera_latency, outlier),
)


def clean(take, random):
    return part_of(take, random.uniform(0, 0.2), take.seconds - random.uniform(0, 0.2))


def narrow_view(take, random):
    """Of a ninth of the picture, which the robot enters and leaves."""
    left, top = random.integers(0, 108), random.integers(0, 80)
    crops = (Image.open(io.BytesIO(each)).crop((left, top, left + 52, top + 40)) for each in take.frames)
    return replace(take, frames=[small(each) for each in crops])


def screened_view(take, random):
    """The robot goes behind something."""
    left, frames = random.integers(20, 70), [pixels(each).copy() for each in take.frames]
    for each in frames:
        each[:, left : left + 90] = 90
    return replace(take, frames=[rig.encoded(each) for each in frames])


def skipping_video(take, random):
    return replace(take, frames=compressed(narrow_view(take, random).frames, random.integers(23, 36)))


def slow_camera(take, random):
    """At 2 to 10 pictures a second, sent once each or again at every step."""
    stride = random.choice([3, 6, 15])
    if random.random() < 0.5:
        return replace(take, frames=take.frames[::stride], frame_s=take.frame_s[::stride])
    return replace(take, frames=[take.frames[number - number % stride] for number in range(len(take.frames))])


def joint_limit(take, random):
    column, state = lively_joint(take, random), take.state.copy()
    low, span = state[:, column].min(), np.ptp(state[:, column])
    bounds = [(low + 0.3 * span, None), (None, low + 0.7 * span)][random.integers(2)]
    state[:, column] = np.clip(state[:, column], *(each and round(each, 2) for each in bounds))
    return replace(take, state=state)


def coarse_encoders(take, random):
    tick = 2 * np.pi / random.choice([4096, 1024, 360])
    return replace(take, state=np.round(take.state / tick) * tick)


def commands_in_degrees(take, random):
    return replace(coarse_encoders(take, random), commands=np.degrees(take.commands) + 180)


def commands_as_deltas(take, random):
    deltas = np.gradient(take.commands, axis=0) * random.choice([1, FPS])
    return replace(coarse_encoders(take, random), commands=deltas)


def wrapping_joint(take, random):
    """Within ±π or from 0 to 2π."""
    column, state, commands = lively_joint(take, random), take.state.copy(), take.commands.copy()
    seam, low = (state[:, column].min() + state[:, column].max()) / 2, random.choice([-np.pi, 0])
    for each in (state, commands):
        each[:, column] = (each[:, column] - seam) % (2 * np.pi) + low
    return replace(take, state=state, commands=commands)


def reset_at_the_end(take, random):
    last = np.flatnonzero(take.frame_s < take.seconds)[-1]
    state = take.state.copy()
    state[take.state_s > take.frame_s[last] - 0.02] = take.state[len(state) // 2]
    return replace(take, state=state)


# With the advice that is true of each.
ODDITIES = {
    clean: (),
    narrow_view: ("dark_camera", "still_camera"),
    screened_view: (),
    skipping_video: ("dark_camera", "still_camera"),
    slow_camera: ("camera_latency",),
    joint_limit: ("tracking_error",),
    coarse_encoders: (),
    commands_in_degrees: (),
    commands_as_deltas: (),
    wrapping_joint: (),
    reset_at_the_end: (),
}


def is_found(row, flag, truth):
    """With the right source, and a span that overlaps the true one."""
    source, start, end = truth or (None, 0, np.inf)
    late_s = (row["start_ns"] - rig.MARCH) % (60 * rig.SECOND) / rig.SECOND
    return any(
        each["flag"] == flag and source in (None, each["source"])
        for each in row["findings"]
        if each["start_s"] + late_s < end and each["end_s"] + late_s > start
    )
