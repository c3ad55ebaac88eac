"""Cameras that changed places between takes, as USB cameras do when they are numbered in another order.

Each episode keeps two tiny pictures of each camera: its first, and its median. Takes are compared with a few chosen
ones, so the work grows with the fleet and not with its square.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from bagmill.model.episode import Array

VIEW_SIZE = (8, 6)
_MOST_SCENES, _MOST_ALONE = 30, 8  # takes that the others are compared with
_FAINT = 6  # levels of contrast, under which a picture is told only by its brightness
# Distances. Between two pictures with contrast, a distance is 2 * (1 - their correlation).
_ALIKE, _UNLIKE, _NEARER = 0.3, 0.04, 0.2
_PATTERNED = 0.7  # of a normalised picture's variance, which is near 1 unless the picture is faint


class Swap(NamedTuple):
    take: int
    camera: int  # which shows here what `other_camera` shows in `other_take`
    other_camera: int
    other_take: int
    others: int  # the number of takes that are like that one


def views_of(cameras: Sequence[Array]) -> bytes:
    """From each camera's thumbnails. One camera has none to change places with."""
    pictures = (
        picture
        for thumbnails in (cameras if len(cameras) > 1 else ())
        for picture in (thumbnails[0], np.median(thumbnails[:: len(thumbnails) // 16 + 1], axis=0).astype(np.uint8))
    )
    return b"".join(Image.fromarray(picture).resize(VIEW_SIZE, Image.Resampling.BOX).tobytes() for picture in pictures)


def find_swaps(views: Sequence[bytes]) -> Iterator[Swap]:
    """Among one robot's takes with the same cameras, in their order. Of two arrangements, the rarer is the swapped."""
    pictures = np.frombuffer(b"".join(views), np.uint8).reshape(len(views), -1, 2, np.prod(VIEW_SIZE))
    looks, left = _normalised(pictures.transpose(2, 0, 1, 3)), np.arange(len(views))
    alone = 0  # chosen takes that were like no other; where every scene is new, there is nothing to find
    for _ in range(_MOST_SCENES):
        if len(left) < 2 or alone == _MOST_ALONE:
            return
        chosen = len(left) // 2
        shows, is_kept = _compared(looks, chosen)
        is_moved = shows.any(axis=(1, 2))
        is_kept &= ~is_moved
        is_kept[chosen] = True
        moved, kept = np.flatnonzero(is_moved), np.flatnonzero(is_kept)
        alone += len(moved) + len(kept) == 1
        if len(moved) and (len(moved), -moved[0]) < (len(kept), -kept[0]):
            for row in moved.tolist():
                camera, other = np.argwhere(shows[row])[0].tolist()
                yield Swap(int(left[row]), camera, other, int(left[chosen]), len(kept))
        elif len(moved):
            camera, other = np.argwhere(shows[moved[0]].T)[0].tolist()
            is_moved = np.zeros_like(is_kept)  # they need not agree with each other, so they are compared again
            yield from (Swap(take, camera, other, int(left[moved[0]]), len(moved)) for take in left[kept].tolist())
        looks, left = looks[:, ~(is_moved | is_kept)], left[~(is_moved | is_kept)]


def _normalised(pictures: Array) -> Array:
    """Each picture as a vector of its pattern and its brightness, which exposure changes little."""
    levels = pictures.astype(np.float32)
    means = levels.mean(axis=-1, keepdims=True)
    pattern = (levels - means) / np.sqrt((levels.var(axis=-1, keepdims=True) + _FAINT**2) * levels.shape[-1])
    return np.concatenate([pattern, 0.5 * np.log(means + 10)], axis=-1)


def _compared(looks: Array, chosen: int) -> tuple[Array, Array]:
    """Whether a take's camera shows what another camera of the chosen take does, and whether any shows the same.

    The first has the axes (take, its camera, the chosen take's camera).
    """
    squares = np.einsum("ktcv,ktcv->ktc", looks, looks)
    products = (looks.reshape(2, -1, looks.shape[-1]) @ looks[:, chosen].transpose(0, 2, 1)).reshape(*squares.shape, -1)
    first, usual = squares[..., None] + squares[:, chosen, None, None] - 2 * products
    own_first, own = (np.diagonal(distances, axis1=1, axis2=2) for distances in (first, usual))
    # Both cameras must have left their own views.
    left_first, left = (np.minimum(apart[:, :, None], apart[:, None, :]) for apart in (own_first, own))
    # Two wrist cameras may trade their usual views as the arms trade roles, but each then still begins with its own.
    shows = (left > _UNLIKE) & (usual < np.minimum(_ALIKE, _NEARER * left)) & (left_first > np.maximum(_UNLIKE, first))
    is_patterned = (looks[1, chosen, :, :-1] ** 2).sum(axis=1) > _PATTERNED
    is_same = (own < _ALIKE) & is_patterned
    return shows & (is_patterned | shows.transpose(0, 2, 1)), is_same.any(axis=1) | (own < _UNLIKE).all(axis=1)
