"""Arms of several builds, drawn small and cheaply from a fixed and a wrist camera, at known times."""

import io
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

WIDTH, HEIGHT = 160, 120
X, Y, Z = np.eye(3)
# Each joint's axis, its angle at home and the link after it. A joint with no angle slides.
BUILDS = {
    "planar-2": [(Z, 0.3, 0.35 * X), (Z, 0.9, 0.3 * X)],
    "planar-3": [(Z, -0.4, 0.28 * X), (Z, 0.9, 0.22 * X), (Z, 0.5, 0.15 * X)],
    "scara": [(Z, -0.4, 0.3 * X), (Z, 1.1, 0.25 * X), (Z, None, -0.1 * Z), (Z, 0, 0.06 * X)],
    "gantry": [(X, None, 0.3 * X), (Y, None, 0.2 * Y), (Z, None, -0.1 * Z)],
    "five": [(Z, 0, 0.08 * Z), (Y, -0.8, 0.25 * X), (Y, 1.2, 0.25 * X), (Y, 0.6, 0.08 * X), (X, 0, 0.06 * X)],
    "six": [
        *((Z, 0, 0.1 * Z), (Y, -0.9, 0.3 * X), (Y, 1.3, 0.15 * X)),
        *((X, 0, 0.15 * X), (Y, 0.7, 0.07 * X), (X, 0, 0.06 * X)),
    ],
    "seven": [
        *((Z, 0, 0.1 * Z), (Y, -1, 0.15 * X), (X, 0, 0.15 * X), (Y, 1.4, 0.15 * X)),
        *((X, 0, 0.15 * X), (Y, 0.7, 0.07 * X), (X, 0, 0.06 * X)),
    ],
}
MOTIONS = ("reaches", "wander", "sines", "task")


@dataclass(frozen=True)
class Rig:
    seed: int
    build: str = "six"
    motion: str = "reaches"  # or one that cannot tell: line, circle
    fps: int = 15
    seconds: float = 8
    pace: float = 1
    noise: float = 2  # grey levels
    flicker: float = 0
    passer_by: bool = False
    second_arm: bool = False  # in the state, but out of sight

    def joints(self, episode):
        """A function from times to joints, of which the last is a gripper."""
        count = (len(BUILDS[self.build]) + 1) * (1 + self.second_arm)
        shared, own = np.random.default_rng(self.seed), np.random.default_rng([self.seed, episode])
        reach = shared.uniform(0.25, 0.6, count)
        if self.motion == "line":
            way = own.uniform(-2, 2, count) * reach
            return lambda t: (t[:, None] / self.seconds - 0.5) * way
        if self.motion in ("wander", "sines", "circle"):
            waves = 3 if self.motion == "wander" else 1
            hz = (own if waves > 1 else shared).uniform(0.12, 0.6, (count, waves)) * self.pace
            hz, phase = (np.full_like(hz, 0.4), shared) if self.motion == "circle" else (hz, own)
            phase = phase.uniform(0, 2 * np.pi, hz.shape)
            return lambda t: np.sin(2 * np.pi * hz * t[:, None, None] + phase).sum(axis=2) * reach / waves**0.7
        plan, moves = shared if self.motion == "task" else own, int(self.seconds * self.pace * 1.5) + 3
        goals = (plan.uniform(-1, 1, (moves + 1, count)) + own.normal(0, 0.12, (moves + 1, count))) * reach
        lengths = plan.uniform(0.8, 1.8, moves) * own.uniform(0.9, 1.1, moves) / self.pace
        starts = np.cumsum(lengths + plan.uniform(-0.3, 0.3, moves)) - lengths

        def at(t):
            u = np.clip((t[:, None] - starts) / lengths, 0, 1)
            return goals[0] + (u**3 * (10 - 15 * u + 6 * u**2)) @ np.diff(goals, axis=0)

        return at

    def film(self, episode, camera, times):
        """Grey pictures, as the `fixed` or `wrist` camera or one that looks `away` takes them at these times."""
        shared, own = np.random.default_rng([self.seed, 99]), np.random.default_rng([self.seed, episode, 1])
        floor, shades = _floor(shared), shared.integers(20, 250, 9).tolist()
        turn, rise = shared.uniform(0, 2 * np.pi), shared.uniform(0.5, 1.4)
        away = np.array([np.cos(turn) * np.cos(rise), np.sin(turn) * np.cos(rise), np.sin(rise)])
        eye, facing = np.array([0.3, 0.05, 0.3]) + shared.uniform(1, 1.5) * away, _looking(-away)
        home = _poses(self.build, np.zeros((1, 8)))[1][0]
        mount = home.T @ _looking(np.array([shared.uniform(0.05, 0.5), 0.05, -1]))
        things = np.c_[own.uniform(-0.1, 0.8, 7), own.uniform(-0.5, 0.5, 7), own.uniform(0, 0.12, 7)]
        joints = self.joints(episode)(times)
        points, hands = _poses(self.build, joints)
        grip, wander = joints[:, len(BUILDS[self.build])], own.uniform(0.5, 2.5, 4)
        grain = own.normal(0, self.noise, (2 * HEIGHT, WIDTH)).astype(np.float32)
        still = _scene(floor, things, shades, eye, facing)
        for t, chain, hand, opening in zip(times, points, hands, grip, strict=True):
            image = _scene(floor, things, shades, chain[-1], hand @ mount) if camera == "wrist" else still.copy()
            draw = ImageDraw.Draw(image)
            if camera == "wrist":
                for side in (-1, 1):
                    x = WIDTH / 2 + side * (28 + 30 * opening)
                    draw.polygon([(x - 9, HEIGHT), (x + 9, HEIGHT), (x + 4, 85), (x - 4, 85)], 30)
            elif camera == "fixed":
                fingers = [chain[-1] + hand @ [0.05, side * (0.03 + 0.04 * opening), 0] for side in (-1, 1)]
                seen, _ = _project(np.vstack([chain, *fingers]), eye, facing)
                for link in range(len(chain) - 1):
                    draw.line([*seen[link], *seen[link + 1]], shades[link], 9 - link)
                draw.line([*seen[-2], *seen[-3], *seen[-1]], 15, 2)
            if self.passer_by:
                x, y = (0.5 + 0.45 * np.sin(wander[:2] * t + 9 * wander[2:])) * (WIDTH, HEIGHT)
                draw.ellipse([x - 9, y - 12, x + 9, y + 12], 225)
            gain = 1 + self.flicker * (np.sin(11 * t) + own.normal(0, 0.5))
            lit = np.asarray(image, np.float32) * np.float32(gain) + grain[own.integers(HEIGHT) :][:HEIGHT]
            yield Image.fromarray(lit.clip(0, 255).astype(np.uint8))

    def episode(self, episode, camera, latency_s):
        """The arguments of `episode_latency`, for a camera that is stamped this late."""
        own = np.random.default_rng([self.seed, episode, 2])
        step_s = np.arange(round(self.seconds * self.fps)) / self.fps
        frame_s = step_s + own.uniform(-0.4, 0.4) / self.fps + own.normal(0, 0.001, len(step_s))
        glimpses = [
            np.asarray(Image.open(jpeg(each)).reduce(4)) for each in self.film(episode, camera, frame_s - latency_s)
        ]
        state = self.joints(episode)(step_s)
        state += own.normal(0, 0.0005, state.shape)
        return np.array(glimpses), (frame_s * 1e9).astype(np.int64), state, (step_s * 1e9).astype(np.int64)


def jpeg(image):
    file = io.BytesIO()
    image.save(file, "JPEG", quality=70)
    return file


def _poses(build, joints):
    """Each joint's place, and the hand's rotation."""
    turned, points = np.tile(np.eye(3), (len(joints), 1, 1)), [np.tile([0, 0, 0.4], (len(joints), 1))]
    for (axis, home, link), angle in zip(BUILDS[build], joints.T, strict=False):
        if home is None:
            points.append(points[-1] + turned @ link + 0.25 * angle[:, None] * (turned @ axis))
            continue
        cross, angle = np.cross(np.eye(3), axis), (angle + home)[:, None, None]
        turned = turned @ (np.eye(3) + np.sin(angle) * cross + (1 - np.cos(angle)) * cross @ cross)
        points.append(points[-1] + turned @ link)
    return np.stack(points, axis=1), turned


def _looking(forward):
    forward = forward / np.linalg.norm(forward)
    right = np.cross(forward, Z) / np.linalg.norm(np.cross(forward, Z))
    return np.c_[right, np.cross(forward, right), forward]


_LENS = np.array([[130, 0, WIDTH / 2], [0, 130, HEIGHT / 2], [0, 0, 1]])


def _project(points, eye, facing):
    seen = (points - eye) @ facing @ _LENS.T
    return seen[:, :2] / np.maximum(seen[:, 2:], 0.02), seen[:, 2]


def _floor(rng):
    """Six metres square: blotches, on some floors with tiles."""
    layers = [Image.fromarray(rng.normal(0, 1, (n, n)).astype(np.float32)).resize((600, 600)) for n in (12, 40, 130)]
    tiles = np.add.outer(*[np.arange(600) // rng.integers(8, 25)] * 2) % 2 - 0.5
    grey = 125 + np.tensordot(rng.uniform(2, 22, 3), np.array(layers), 1) + rng.choice([0, 0, 50]) * tiles
    return Image.fromarray(grey.clip(0, 255).astype(np.uint8))


def _scene(floor, things, shades, eye, facing):
    rays = facing @ np.linalg.inv(_LENS)
    onto = np.array([[-eye[2], 0, eye[0] + 3], [0, -eye[2], eye[1] + 3], [0, 0, 0.01]]) @ rays
    terms = (onto / onto[2, 2]).ravel()[:8]
    image = floor.transform(
        (WIDTH, HEIGHT), Image.Transform.PERSPECTIVE, terms, Image.Resampling.BILINEAR, fillcolor=90
    )
    draw = ImageDraw.Draw(image)
    for (x, y), depth, shade in zip(*_project(things, eye, facing), shades, strict=False):
        if depth > 0.08:
            draw.ellipse([x - 4 / depth, y - 4 / depth, x + 4 / depth, y + 4 / depth], shade)
    return image
