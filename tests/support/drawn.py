"""A second recorder for the checks, on arrays: plain motions and drawn pictures, which give the least to go by.

It shares nothing with the demo, whose simulator `planted.py` uses.
"""

import io
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache

import av
import numpy as np
from PIL import Image, ImageDraw

from bagmill.media.thumbnails import depth_frame, noise_samples, thumbnail
from bagmill.model.episode import CameraSpec, Episode, EpisodeSchema, Feature
from bagmill.quality.latency import Filmed
from bagmill.quality.measure import measure
from bagmill.quality.measurements import Measurements
from bagmill.quality.registry import Checks
from bagmill.quality.subject import Footage, Sampling, Subject

SIZE = (128, 96)
SCENES = ("arm", "wrist", "bar", "disc", "ticker", "footage")  # the last two move whatever the joints do
MOTIONS = ("sines", "reaches", "teleop")
_FINE = np.arange(-1, 31, 0.005)  # the times at which the truth is known


def sampled(times, known_s, rows):
    return np.array([np.interp(times, known_s, each) for each in rows.T]).T


def motion(kind, joints, random):
    """Radians at the fine times."""
    if kind == "sines":
        waves = (joints, random.integers(1, 3))
        angles = 2 * np.pi * random.uniform(0.1, 0.6, waves) * _FINE[:, None, None] + random.uniform(0, 7, waves)
        return (random.uniform(0.2, 0.9, waves) * np.sin(angles)).mean(axis=2)
    if kind == "reaches":  # of least jerk, with rests between
        rows, start = np.zeros((len(_FINE), joints)), random.uniform(-0.5, 0.7)
        while start < _FINE[-1]:
            share = np.clip((_FINE - start) / (length := random.uniform(0.8, 2)), 0, 1)
            rows += np.outer(10 * share**3 - 15 * share**4 + 6 * share**5, random.uniform(-0.8, 0.8, joints) - rows[-1])
            start += length + random.choice([0, 0.3, 1.2])
        return rows
    # A hand wanders, trembles a little, and hesitates.
    bell = np.hanning(161)
    pace = np.convolve(np.repeat(random.random(33) > 0.2, 200)[: len(_FINE)], np.hanning(61) / 30, "same")
    wander, tremor = (
        np.array([np.convolve(random.normal(size=len(_FINE)), each, "same") for _ in range(joints)]).T
        for each in (np.convolve(bell, np.hanning(301)), np.hanning(25))
    )
    rows = 0.4 * wander / wander.std(axis=0) + 0.003 * tremor / tremor.std(axis=0)
    return sampled(np.cumsum(pace), np.arange(len(pace)), rows)


@dataclass(frozen=True)
class Take:
    """Times are seconds. The last value is a gripper's. `truth` is the span of what was planted."""

    seed: int
    fps: int
    state_s: np.ndarray
    state: np.ndarray
    command_s: np.ndarray
    commands: np.ndarray
    seen: np.ndarray  # the true joints of the arm in view, at the fine times
    frame_s: np.ndarray
    film: tuple | None = None  # glimpses and grain, for each frame
    truth: tuple = (0, np.inf)
    is_depth: bool = False

    @property
    def seconds(self):
        return self.state_s[-1]

    @property
    def arm(self):
        return self.state.shape[1] - 1

    def subject(self):
        steps_s = np.arange(self.frame_s[0], min(self.seconds, self.frame_s[-1]) + 1e-6, 1 / self.fps)
        held = self.commands[np.searchsorted(self.command_s, steps_s, "right") - 1]
        rows = {"state": sampled(steps_s, self.state_s, self.state), "action": held}
        names = [*(f"joint{number + 1}" for number in range(self.arm)), "finger"]
        parts = {"arm": slice(-1), "gripper": slice(-1, None)} if self.seed % 2 else {"robot": slice(None)}
        values = {f"{group}.{part}": rows[group][:, each] for group in rows for part, each in parts.items()}
        features = tuple(Feature(each, "float64", tuple(names[parts[each.partition(".")[2]]])) for each in values)
        view = CameraSpec("top", *SIZE, self.is_depth)
        shown = abs(steps_s[:, None] - 1e-4 - self.frame_s).argmin(axis=1)
        step_ns, frame_ns = ((each * 1e9).round().astype(np.int64) for each in (steps_s, self.frame_s[shown]))
        return Subject(
            Episode(step_ns, values, {view.signal: frame_ns}, {view.signal: shown}),
            EpisodeSchema(Fraction(self.fps), features, (view,) if self.film else ()),
            dict.fromkeys(values, Sampling(1 / (self.state_s[1] - self.state_s[0]))) | {view.signal: Sampling()},
            {view.signal: Footage(*(each[shown] for each in self.film), frame_ns)} if self.film else {},
        )

    def within_joints(self):
        return self.with_frames(_during(self.frame_s, (0, self.seconds)))

    def with_frames(self, chosen):
        return replace(self, frame_s=self.frame_s[chosen], film=tuple(each[chosen] for each in self.film))

    def episodes(self, count):
        """It is cut into so many, as `bagmill latency` sees them."""
        subject = self.subject()
        footage, parts = subject.cameras["cameras.top"], subject.schema.group("state")
        state = np.hstack([subject.episode.values[each.signal] for each in parts])
        whole = footage.thumbnails, footage.frame_ns, state, subject.episode.time_ns
        return [Filmed(*each) for each in zip(*(np.array_split(each, count) for each in whole), strict=True)]

    def measurements(self):
        return Measurements.of(measure(self.subject(), Checks().batches[0]))

    def findings(self):
        return self.measurements().findings(Checks(), self.fps)

    def shows(self, flag):
        start, end = np.array(self.truth) - self.frame_s[0]
        return any(each.flag == flag and each.start_s <= end and each.end_s >= start for each in self.findings())


def take(seed, arms=1, seconds=None):
    """Without pictures. Of two arms the camera sees the first, which rests for some seconds."""
    random = np.random.default_rng(seed)
    seconds, fps = seconds or random.uniform(5, 10), int(random.choice([10, 15, 20, 30, 30, 30]))
    kind, joints = MOTIONS[seed // len(SCENES) % len(MOTIONS)], random.choice([2, 3, 6, 6, 7])
    wanted = np.hstack([motion(kind, joints, random) for _ in range(arms)])
    if arms == 2:
        start, ease = random.uniform(-0.5, seconds - 2), random.uniform(0.15, 1)
        end = start + random.uniform(1.5, 5)
        pace = np.clip(np.maximum(start - _FINE, _FINE - end) / ease, 0, 1)
        wanted[:, :joints] = sampled(np.cumsum(pace**2 * (3 - 2 * pace)), np.arange(len(pace)), wanted[:, :joints])
    # The gripper is told to close fully, by a switch or a ramp, but an object stops it.
    closes, opens, ramp = random.uniform(1, 2.5), random.uniform(3.5, 8), random.choice([0.001, 0.5, 1.5])
    opening = np.clip(np.maximum(closes - _FINE, _FINE - opens) / ramp, 0, 1)
    stroke = random.choice([0.04, 0.08, 1])
    fingers = np.maximum(np.convolve(opening, np.ones(40) / 40)[: len(_FINE)], random.uniform(0.2, 0.6))
    # A servo is a delay, and may smooth as well.
    fading = np.exp(-np.arange(200) * 0.005 / random.choice([0.001, 0.03, 0.08]))
    moved = np.array([np.convolve(each - each[0], fading / fading.sum())[: len(_FINE)] + each[0] for each in wanted.T])
    true = sampled(_FINE - random.uniform(0.04, 0.12), _FINE, np.c_[moved.T, stroke * fingers])
    state_s, command_s = (np.arange(0, seconds, 1 / random.choice(each)) for each in ([fps, 50, 100, 200], [fps, 50]))
    home = np.r_[random.uniform(-1.5, 1.5, len(moved)) * random.integers(2), 0]
    state = sampled(state_s, _FINE, true) + home
    state += random.normal(0, random.choice([0, 0, 1e-4, 1e-3, 3e-3]), state.shape) * np.r_[[1] * len(moved), stroke]
    if random.random() < 0.2:
        state[:, :-1] = np.round(state[:, :-1] * 652) / 652  # 4,096 ticks a turn
    commands = sampled(command_s, _FINE, np.c_[wanted, stroke * opening]) + home
    frame_s = np.arange(random.choice([0, 0.013]), seconds, 1 / fps)
    return Take(seed, fps, state_s, state, command_s, commands, true[:, :joints], frame_s)


@cache
def _footage(recordings):
    with av.open(str(min((recordings / "lerobot-v21-g1").rglob("*.mp4")))) as video:
        return [frame.to_image().resize(SIZE, Image.Resampling.BOX).convert("L") for frame in video.decode(video=0)]


def pictures(take, scene, recordings=None, late_s=0.0):
    """Grey arrays, with a sensor's noise for two takes in five."""
    random, (width, height) = np.random.default_rng([take.seed, 1]), SIZE
    texture = Image.fromarray(random.integers(50, 200, (36, 36), np.uint8)).resize((400, 400), Image.Resampling.BICUBIC)
    backdrop = (
        texture.crop((0, 0, *SIZE)) if random.random() < 0.5 else Image.new("L", SIZE, int(random.integers(50, 130)))
    )
    noise = random.normal(0, random.choice([0, 0, 0, 2, 5]), 50 * width * height).round().astype(np.int16)
    thickness, speed, first = int(random.integers(3, 10)), random.uniform(15, 90), random.integers(300)
    for time_s, joints in zip(take.frame_s, sampled(take.frame_s - late_s, _FINE, take.seen), strict=True):
        angles = np.cumsum(joints[:4]) + 1.5
        links = np.c_[np.cos(angles), -np.sin(angles)] * 70 / len(angles)
        points = np.cumsum([(width / 2, 0.9 * height), *links], axis=0)
        pen = ImageDraw.Draw(image := backdrop.copy())
        if scene == "arm":
            pen.line(points.ravel().tolist(), 235, thickness)
        elif scene == "wrist":
            (x, y), cos, sin = points[-1] + 120, np.cos(angles[-1] / 2), np.sin(angles[-1] / 2)
            image = texture.transform(SIZE, Image.AFFINE, (cos, -sin, x, sin, cos, y - 60), Image.BILINEAR)
        elif scene == "disc":
            pen.circle(((0.5 + 0.4 * joints[0]) * width, (0.5 + 0.4 * joints[1]) * height), thickness + 3, 235)
        elif scene == "footage":
            film = _footage(recordings)
            image = film[abs((first + round(time_s * 30)) % (2 * len(film) - 2) - len(film) + 1)]
        else:
            left = int((0.5 + 0.45 * joints[0]) * width if scene == "bar" else time_s * speed % width)
            pen.rectangle((left, 0, left + thickness, height), 235)
        at = random.integers(49 * width * height)
        yield (np.asarray(image) + noise[at : at + width * height].reshape(height, width)).clip(0, 255).astype(np.uint8)


def screened(arrays, random):
    """Something stands before half of the scene or more, so that the robot comes and goes."""
    edge = random.integers(0.35 * SIZE[0], 0.55 * SIZE[0])
    hidden = (np.arange(SIZE[0]) > edge)[:: random.choice([-1, 1])]
    return (np.where(hidden, np.uint8(90), each) for each in arrays)


def filmed(take, arrays, codec=None):
    """Raw or as JPEG, by chance, unless `codec` is given."""
    codec = codec or ("raw", "jpeg")[np.random.default_rng([take.seed, 2]).integers(2)]
    frames = [av.VideoFrame.from_ndarray(_as_jpeg(each) if codec == "jpeg" else each, "gray") for each in arrays]
    if codec == "h264":
        encoder, decoder = av.CodecContext.create("libx264", "w"), av.CodecContext.create("h264", "r")
        (encoder.width, encoder.height), encoder.pix_fmt, encoder.time_base = SIZE, "yuv420p", Fraction(1, take.fps)
        encoder.options = {"crf": "23", "g": "30", "preset": "veryfast", "tune": "zerolatency", "threads": "1"}
        packets = [packet for each in [*frames, None] for packet in encoder.encode(each)]
        frames = [frame for each in [*packets, None] for frame in decoder.decode(each)]
    return replace(take, film=_film(frames))


def ranged(take, arrays):
    """As depth, in which what is brighter is nearer, by 2 mm for each level."""
    return replace(take, film=_film([depth_frame(1200 - 2 * each.astype(np.uint16)) for each in arrays]), is_depth=True)


def _film(frames):
    return np.array([thumbnail(each) for each in frames]), np.array([noise_samples(each) for each in frames])


def _as_jpeg(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=85)
    return np.asarray(Image.open(file))


def _during(times, span):
    return (times >= span[0]) & (times < span[1])


def busy_span(take, random, times, rows, least_s=0.5):
    """Of up to 3 s, or for one in five from the start or to the end, in which a column moves by 0.2. May be None."""
    for _ in range(50):
        length = random.uniform(least_s, 3)
        start = random.uniform(0.5, take.seconds - length - 0.5)
        start = random.choice([start, 0, take.seconds - length], p=[0.8, 0.05, 0.15])
        if np.ptp(rows[_during(times, (start, start + length))], axis=0).max() > 0.2:
            return start, start + length + 1e-6
    return None


def held_frames(take, span):
    shown, held = np.arange(len(take.frame_s)), _during(take.frame_s, span)
    return np.where(held, held.argmax(), shown)


def frozen_camera(take, random):
    if span := busy_span(take, random, _FINE, take.seen[:, :1]):
        return replace(take, film=tuple(each[held_frames(take, span)] for each in take.film), truth=span)
    return None


def still_camera(take, _):
    return replace(take, film=tuple(each[[0] * len(each)] for each in take.film))


def stuck_sensor(take, random):
    """One joint, or for one in four the whole arm."""
    column, state = random.integers(take.arm), take.state.copy()
    if span := busy_span(take, random, take.command_s + 0.1, take.commands[:, [column]]):
        rows, columns = _during(take.state_s, span), slice(-1) if random.random() < 0.25 else column
        state[rows, columns] = state[rows.argmax(), columns]
        return replace(take, state=state, truth=span)
    return None


def state_jump(take, random, size=None):
    """Of 0.2 to 1 rad: for good, for up to 3 s, or for one step."""
    start, state = random.uniform(0.5, take.seconds - 0.5), take.state.copy()
    rows = _during(take.state_s, (start, start + random.choice([99, random.uniform(0.5, 3), 1 / take.fps])))
    state[rows, random.integers(take.arm)] += random.choice([-1, 1]) * (size or random.choice([0.2, 0.3, 0.5, 1]))
    return replace(take, state=state, truth=(start - 0.1, start + 0.1))


def dark_camera(take, random):
    start = random.uniform(0, take.seconds - 3)
    span = (0, np.inf) if random.random() < 0.5 else (start, start + random.uniform(0.5, 3))
    gains = np.where(_during(take.frame_s, span), random.uniform(0, 0.12), 1)[:, None, None]
    return replace(take, film=((take.film[0] * gains).astype(np.uint8), take.film[1]), truth=span)


def dropped_frames(take, random):
    """Every second or third, or two in three, for a second or for nearly all of the take; or a tenth by chance."""
    numbers, start = np.arange(len(take.frame_s)), random.uniform(0.5, 2)
    span = start, start + random.choice([random.uniform(1, 3), 99])
    lost = [numbers % 2 == 1, numbers % 3 == 1, numbers % 3 > 0][random.integers(3)] & _during(take.frame_s, span)
    if random.random() < 0.25:
        lost, span = (random.random(len(numbers)) < 0.15) & (numbers % 3 > 0), (0, np.inf)
    return replace(take.with_frames(~lost), truth=span)


def tracking_error(take, random):
    """One joint drifts 0.4 to 0.8 rad from its command for a while or is as far off throughout, or all fall short."""
    column, state, start = random.integers(take.arm), take.state.copy(), random.uniform(0, take.seconds - 3)
    size, kind = random.choice([-1, 1]) * random.uniform(0.4, 0.8), random.integers(3)
    if kind == 0:
        state[:, column] += size * np.clip(3 - 2 * abs(take.state_s - start - 1.5), 0, 1)
    elif kind == 1:
        state[:, column] += size
    else:
        state[:, :-1] = state[0, :-1] + 0.4 * (state[:, :-1] - state[0, :-1])
    return replace(take, state=state)


def no_motion(take, random):
    state = take.state[0] + random.normal(0, random.choice([0, 1e-4, 1e-3, 3e-3]), take.state.shape)
    return replace(take, state=state, commands=take.commands[[0] * len(take.commands)], film=None)


def action_equals_state(take, _):
    return replace(take, command_s=take.state_s, commands=take.state)


JOINT_FAULTS = (stuck_sensor, state_jump, tracking_error, no_motion, action_equals_state)
