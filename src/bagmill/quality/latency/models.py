"""Four ways to relate pictures to joints. None may add a velocity to a position, which would absorb a lag."""

from copy import copy
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bagmill.model.episode import Array
from bagmill.quality.latency.regression import Misfit, regress, rough_errors
from bagmill.quality.latency.windows import LatencyWindow

_BELLS = (12, 30, 40, 40)  # over one joint, two, three and four


class Search(NamedTuple):
    """How hard to look for the sets of joints that pixels depend on."""

    probes: list[int]  # the lags at which a set is tried
    largest: int
    beam: int  # sets of each size that are grown further
    kept: int


class JointMotion:
    """The joints that move, in standard units, as each row's two pictures show them at each lag."""

    def __init__(self, windows: list[LatencyWindow], lags_s: Array, most_joints: int) -> None:
        joints = np.concatenate([window.joints(lags_s) for window in windows], axis=1)
        ends = np.cumsum([0, *(len(window.times_s) for window in windows)])
        self.starts = np.concatenate([np.arange(first, last - 1) for first, last in pairwise(ends)])
        self.episodes = np.searchsorted(ends, self.starts, "right") - 1
        self.unshifted = len(lags_s) // 2
        usual = joints[self.unshifted]
        # Units differ, so a joint is told from noise by its smoothness and not by its range.
        # Over all lags, since a gripper that closes in the first moments is seen only at some.
        spread = np.sqrt(joints.var(axis=1).mean(axis=0))
        roughness = np.square(np.diff(joints, axis=1)[:, self.starts]).mean(axis=(0, 1)) / (spread**2 + 1e-30)
        moving = np.flatnonzero((spread > 1e-9) & (roughness > 1e-9) & (roughness < 1.2))
        moving = np.sort(moving[np.argsort(-spread[moving], kind="stable")[:most_joints]])
        self.joints = ((joints[..., moving] - usual[:, moving].mean(axis=0)) / spread[moving]).astype(np.float32)
        self.count = len(moving)
        before, after = self.joints[:, self.starts], self.joints[:, self.starts + 1]
        self.places, self.moves = (before + after) / 2, after - before

    def novelty(self, lag: int) -> float:
        """The share of the velocity that the position does not give away, at the lag with this index.

        Along a line or round an ellipse it is none: the joints of a moment ago are then just other joints of now.
        """
        places, moves = self.places[lag].astype(float), self.moves[lag].astype(float)
        terms, rest = self.centred(places), self.centred(moves)
        rest -= terms @ np.linalg.solve(terms.T @ terms + 1e-3 * len(terms) * np.eye(self.count), terms.T @ rest)
        return float(np.square(rest).sum() / (np.square(moves).sum() + 1e-30))

    def only(self, chosen: list[int]) -> "JointMotion":
        part = copy(self)
        part.joints, part.places, part.moves = (array[..., chosen] for array in (self.joints, self.places, self.moves))
        part.count = len(chosen)
        return part

    def fresh(self, values: Array) -> Array:
        """From values at the times to rows, less much of the value before: errors are alike from one to the next."""
        rows = values[..., 1:, :] - 0.5 * values[..., :-1, :]
        return self.centred(rows if len(self.starts) == rows.shape[-2] else rows[..., self.starts, :])

    def centred(self, values: Array) -> Array:
        """The values less each episode's mean, since scenes differ."""
        members = (self.episodes == np.arange(self.episodes[-1] + 1)[:, None]).astype(values.dtype)
        means = members / members.sum(axis=1, keepdims=True) @ values
        return np.asarray(values - (means if len(members) == 1 else members.T @ means))


def by_position(motion: JointMotion, levels: Array, search: Search) -> list[Misfit]:
    """A pixel's level is some function of a few joints: those that carry the link that passes over it."""

    def terms(sets: list[tuple[int, ...]], lags: list[int] | slice) -> Array:
        """(sets, lags, rows, bells), for sets of one size."""
        places = np.moveaxis(motion.joints[..., sets], 2, 0)
        bells = int(_BELLS[len(sets[0]) - 1] * np.clip(len(columns) / 600, 1, 1.6))
        return motion.fresh(
            _bells(places[:, lags], *_centres(places[:, motion.unshifted], min(bells, len(columns) // 2)))
        )

    columns, tried, stems = motion.fresh(levels), dict[tuple[int, ...], Array](), list[tuple[int, ...]]([()])
    for _ in range(min(motion.count, search.largest)):
        grown = {tuple(sorted({*stem, joint})) for stem in stems for joint in range(motion.count) if joint not in stem}
        level = dict(
            zip(sorted(grown), rough_errors(terms(sorted(grown), search.probes), columns).min(axis=1), strict=True)
        )
        stems, tried = _cover(level, search.beam), tried | level
    kept = _cover(tried, search.kept)
    best = np.argmin([tried[joint_set] for joint_set in kept], axis=0)
    fits = [regress(terms([kept[number]], slice(None))[0], columns[:, best == number]) for number in np.unique(best)]
    return [Misfit(*(np.concatenate(parts, axis=2) for parts in zip(*fits, strict=True)))]


def by_appearance(motion: JointMotion, levels: Array) -> list[Misfit]:
    """A joint's position is a weighted sum of pixels, in which whatever else moves cancels."""
    pixels, joints = motion.fresh(levels), motion.fresh(motion.joints)
    terms = pixels / np.sqrt(pixels.std(axis=0) + 1e-6)
    terms = terms @ np.linalg.eigh(terms.T @ terms)[1][:, -(len(terms) // 3) :]
    misfit = regress(terms[None], joints.transpose(1, 0, 2).reshape(len(terms), -1))
    return [Misfit(*(errors.reshape(-1, len(joints), motion.count).transpose(1, 0, 2) for errors in misfit))]


def by_velocity(motion: JointMotion, flow: Array) -> list[Misfit]:
    """Flow is the joints' velocity times a Jacobian, which is constant or turns slowly as they move."""
    moves, places = _principal(motion, motion.moves, 10), _principal(motion, motion.places, 4)
    weights = _flow_weights(flow)
    turning = 0.5 * (moves[..., :7, None] * places[..., None, :]).reshape(*moves.shape[:2], -1)
    return [regress(terms * weights, flow * weights) for terms in (moves, np.concatenate([moves, turning], axis=2))]


def by_speed(motion: JointMotion, change: Array) -> list[Misfit]:
    """The squared difference of two pictures is a quadratic form of the joints' motion, whatever the texture."""
    moves = _principal(motion, motion.moves, 7)
    first, second = np.triu_indices(moves.shape[2])
    terms = np.concatenate([np.ones_like(moves[..., :1]), moves[..., first] * moves[..., second]], axis=2)
    weights = 1 / (change[:, -1:] + 0.3 * change[:, -1].mean() + 1e-9)
    usual = (change * weights**2).sum(axis=0) / (weights**2).sum()
    return [regress(terms * weights, (change - usual) * weights)]


def in_view(motion: JointMotion, flow: Array, most: int) -> JointMotion:
    """The joints that best explain the flow, at any lag. A humanoid's many idle ones would drown them."""
    if motion.count <= most:
        return motion
    weights = _flow_weights(flow)
    terms, columns = (
        array / (np.linalg.norm(array, axis=-2, keepdims=True) + 1e-9)
        for array in (motion.moves[::2] * weights, flow * weights)
    )
    gram, pulls = terms.transpose(0, 2, 1) @ terms, terms.transpose(0, 2, 1) @ columns
    chosen, explained = list[int](), np.zeros((len(terms), 1))
    for _ in range(most):
        sizes = np.diagonal(gram, axis1=1, axis2=2) + 0.01
        totals = explained + np.square(pulls).sum(axis=2) / sizes
        totals[:, chosen] = -1
        chosen.append(best := int(totals.max(axis=0).argmax()))
        shares = gram[..., best, None] / sizes[:, best, None, None]
        gram, pulls = gram - shares * gram[:, None, best], pulls - shares * pulls[:, None, best]
        explained = totals[:, best, None]
    return motion.only(sorted(chosen))


def _flow_weights(flow: Array) -> Array:
    """A weight for each row, since fast motion is measured worst."""
    size = np.linalg.norm(flow / (flow.std(axis=0) + 1e-9), axis=1, keepdims=True)
    return np.asarray(1 / (size + 0.3 * size.mean() + 1e-9))


def _principal(motion: JointMotion, values: Array, most: int) -> Array:
    usual = values[motion.unshifted]
    axes = np.linalg.eigh(usual.T @ usual)[1][:, : -most - 1 : -1]
    return np.asarray(values @ axes / np.sqrt(np.square(usual).sum(axis=1).mean()))


def _centres(points: Array, count: int) -> tuple[Array, Array]:
    """Of each set's points, some that lie far apart, and a width at which bells around them overlap."""
    points, sets = points[:, :: points.shape[1] // 400 + 1], np.arange(len(points))
    squares = np.square(points).sum(axis=2)
    apart = squares[..., None] + squares[:, None] - 2 * points @ points.transpose(0, 2, 1)
    chosen, nearest = np.zeros((count, len(sets)), int), apart[:, 0]
    for number in range(1, count):
        chosen[number] = farthest = nearest.argmax(axis=1)
        nearest = np.minimum(nearest, apart[sets, farthest])
    return points[sets[:, None], chosen.T], 1.7 * np.sqrt(np.maximum(nearest.max(axis=1), 0.003))


def _bells(places: Array, centres: Array, widths: Array) -> Array:
    """How near each of a set's places, at each lag, is to each of its centres."""
    places, centres = places / widths[:, None, None, None], (centres / widths[:, None, None])[:, None]
    nearness = places @ centres.swapaxes(2, 3)
    nearness -= 0.5 * np.square(places).sum(axis=3)[..., None]
    nearness -= 0.5 * np.square(centres).sum(axis=3)[:, :, None]
    return np.asarray(np.exp(np.maximum(nearness, -15, out=nearness), out=nearness))


def _cover(errors: dict[tuple[int, ...], Array], most: int) -> list[tuple[int, ...]]:
    """The few sets of joints that between them explain most of the pixels."""
    names, logs = list(errors), np.log(np.array(list(errors.values())) + 1e-4)
    chosen, best = list[int](), np.zeros(logs.shape[1])
    for _ in range(min(most, len(names))):
        totals = np.minimum(best, logs).sum(axis=1)
        totals[chosen] = np.inf
        chosen.append(int(totals.argmin()))
        best = np.minimum(best, logs[chosen[-1]])
    return [names[index] for index in chosen]
