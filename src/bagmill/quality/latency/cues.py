"""What pictures say of motion, as columns of numbers: the brightness of pixels, and the flow and change of patches."""

from typing import NamedTuple

import numpy as np

from bagmill.model.episode import Array
from bagmill.quality.latency.windows import LatencyWindow

_BLACK = 8  # added to every level, so that ratios of dark pixels stay tame
_RARE = 0.1  # the share of a pixel's levels that is clipped at either end
_ROUNDS = 3  # of reweighting the patches
_PATCHES = 6  # along the longer side
_LOOKS = 25  # pictures that show what is usual


class Movement(NamedTuple):
    """A row for each interval between a window's times, and columns for the patches and the whole picture."""

    flow: Array  # in pixels a frame
    change: Array  # the squared difference


def brightness(windows: list[LatencyWindow], busy: int, slow: int) -> Array:
    """At each of the windows' times, the levels of pixels that change often, or far but slowly, without flicker."""
    frames = np.concatenate([window.frames[:: window.stride] for window in windows]) + _BLACK
    usual = _usual(frames)
    frames /= _gain(frames, usual)
    levels = _blurred(frames - usual, 0.6).reshape(len(frames), -1)
    # Whatever passes by is brief and may be far brighter than the arm. A clipped level is still a function of joints.
    ranked, rare = np.sort(np.ascontiguousarray(levels.T)), int(_RARE * len(levels))
    np.clip(levels, ranked[:, rare].copy(), ranked[:, -1 - rare].copy(), out=levels)
    changes = np.abs(np.diff(levels, axis=0))
    # The root counts how often a pixel changes more than by how much, which a passer-by would win.
    busiest = np.argsort(-np.sqrt(changes).sum(axis=0), kind="stable")[: levels.shape[1] // 2]
    chosen = busiest[(np.linspace(0, 1, busy, endpoint=False) ** 1.5 * len(busiest)).astype(int)]
    if slow:  # a wrist camera's busiest pixels show the scene that rushes by, and these its fingers
        slowest = np.argsort(-levels.var(axis=0) / (changes.mean(axis=0) + 1), kind="stable")
        chosen = np.union1d(chosen, slowest[:slow])
    return levels[:, chosen]


def movement(window: LatencyWindow) -> Movement:
    """Lucas and Kanade's flow, from frame to frame."""
    frames = _blurred(window.frames, 1.2, every=2) + _BLACK
    gain = np.sqrt(_gain(frames[1:], frames[:-1]))
    before, after = frames[:-1] * gain, frames[1:] / gain
    change, (down, right) = after - before, _moving_edges((before + after) / 2)
    height, width = frames.shape[1:]
    side = max(height, width) / _PATCHES
    ys, xs = ((np.arange(count := max(2, round(n / side))) + 0.5) * n / count - 0.5 for n in (height, width))
    patches = np.kron(_bells(height, ys, side / 3), _bells(width, xs, side / 3)).T
    xx, xy, yy, xt, yt, tt = (
        ((a * b).reshape(len(a), -1) @ patches).reshape(-1, window.stride, len(ys) * len(xs)).sum(axis=1, dtype=float)
        for a, b in ((right, right), (right, down), (down, down), (right, change), (down, change), (change, change))
    )
    damping = 0.03 * (xx + yy).mean(axis=0) + 1e-3
    determinant = (xx + damping) * (yy + damping) - xy * xy
    local = (xy * yt - (yy + damping) * xt) / determinant, (xy * xt - (xx + damping) * yt) / determinant

    # One affine flow for the whole picture. Patches that it does not fit, such as a passer-by's, lose their say.
    places = np.array([(1, 2 * x / width - 1, 2 * y / height - 1) for y in ys for x in xs])
    pairs = (places[:, :, None] * places[:, None]).reshape(-1, 9)
    say = 1 / (xx + yy + tt + damping)
    for _ in range(_ROUNDS):
        say /= ((xx + yy) * say).mean(axis=1, keepdims=True) + 1e-9
        a, b, c = (((product * say) @ pairs).reshape(-1, 3, 3) for product in (xx, xy, yy))
        pulls = np.hstack([(xt * say) @ places, (yt * say) @ places])
        terms = -np.linalg.solve(np.block([[a, b], [b, c]]) + 0.01 * np.eye(6), pulls[..., None])[..., 0]
        dx, dy = terms[:, :3] @ places.T, terms[:, 3:] @ places.T
        misfit = np.abs(tt + 2 * (dx * xt + dy * yt + dx * dy * xy) + dx * dx * xx + dy * dy * yy)
        say = 1 / (misfit + 0.3 * _middle(misfit, 1)[:, None] + 1e-3)
    u, ux, uy, v, vx, vy = terms.T
    return Movement(np.c_[*local, u, v, ux + vy, vx - uy], np.c_[tt, tt.mean(axis=1)])


def _moving_edges(frames: Array) -> list[Array]:
    """The slopes down and across. Edges that stand still, of a backdrop or a gripper, would hold the flow back."""
    usual = _usual(frames)
    gain, slopes, every = _gain(frames, usual), np.array(np.gradient(usual)), len(frames) // _LOOKS + 1
    # Where the scene moves, as nearly all of a wrist camera's does, the usual picture is only a ghost.
    slopes *= _middle(np.abs(frames[::every] - usual * gain[::every]), 0) < 0.25 * np.hypot(*slopes) + 0.5
    return [slope - still * gain for slope, still in zip(np.gradient(frames, axis=(1, 2)), slopes, strict=True)]


def _usual(frames: Array) -> Array:
    return _middle(frames[:: max(1, len(frames) // _LOOKS)], 0)


def _gain(frames: Array, others: Array) -> Array:
    every = max(1, frames.shape[2] // 10)
    ratios = frames[:, ::every, ::every] / others[..., ::every, ::every]
    return _middle(ratios.reshape(len(frames), -1), 1)[:, None, None]


def _middle(values: Array, axis: int) -> Array:
    """The median, more quickly than by `np.median`."""
    return np.asarray(np.sort(values, axis).take(values.shape[axis] // 2, axis))


def _blurred(frames: Array, sigma: float, every: int = 1) -> Array:
    down, across = (_bells(n, np.arange(0, n, every), sigma) for n in frames.shape[1:])
    blurred: Array = down @ (frames.reshape(-1, frames.shape[2]) @ across.T).reshape(*frames.shape[:2], -1)
    return blurred


def _bells(length: int, centres: Array, sigma: float) -> Array:
    distances = np.abs(centres[:, None] - np.arange(length)) / sigma
    bells: Array = np.where(distances < 5, np.exp(-0.5 * distances**2), 0)
    return np.asarray(bells / bells.sum(axis=1, keepdims=True), np.float32)
