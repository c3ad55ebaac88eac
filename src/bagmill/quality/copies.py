"""The same take in two sets. Sets have no common clock, so a take is known by the very numbers of its rows.

Each episode keeps the smallest hashes of its moving rows. A copy in any format keeps the same ones, and a trimmed copy
those of the rows that it has.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bagmill.model.episode import Array
from bagmill.quality.measurements import unpacked

_HASHES = 12
_LEAST_SHARED = 0.8  # takes of a scripted task may begin alike
_OTHER_PICTURES = 12  # levels of brightness
_MOST_COMPARED = 4  # of the episodes that share a row


class Take(NamedTuple):
    fingerprint: str
    capture: str
    set: tuple[str, str]  # its robot, and its set's name or folder
    steps: int


class Copy(NamedTuple):
    twin: int
    share: float


def fingerprint_of(rows: Array, cameras: list[Array]) -> Array:
    """The number of cameras, the mean brightness of each one's quarters, and each hash as two halves for float32."""
    brightness = [thumbnails[:: len(thumbnails) // 16 + 1].mean(axis=0) for thumbnails in cameras]
    halves = (half for picture in brightness for half in np.array_split(picture, 2))
    quarters = [quarter.mean() if quarter.size else 0 for half in halves for quarter in np.array_split(half, 2, axis=1)]
    bits = (rows.astype(np.float32) + 0).view(np.uint32).astype(np.uint64)
    hashes = _mixed(bits + _mixed(np.arange(1, bits.shape[1] + 1, dtype=np.uint64))).sum(axis=1, dtype=np.uint64)
    moving = _mixed(hashes[1:] + _mixed(hashes[:-1]))[hashes[1:] != hashes[:-1]]
    smallest = np.unique(moving >> np.uint64(16))[:_HASHES]
    return np.concatenate([[len(cameras)], quarters, np.ravel(np.divmod(smallest, 2**24), "F")])


def find_copies(takes: Sequence[Take]) -> dict[int, Copy]:
    """The copies among takes that come in the order in which they should stay. A copy's twin is never a copy."""
    holders: dict[int, list[int]] = defaultdict(list)
    copies = {}
    for number, take in enumerate(takes):
        brightness, hashes = _parts(take.fingerprint)
        for twin in sorted({holder for value in hashes for holder in holders.get(value, ())}):
            other = takes[twin]
            # One set may hold longer and shorter runs of one script.
            if other.capture == take.capture or (other.set == take.set and other.steps != take.steps):
                continue
            other_brightness, other_hashes = _parts(other.fingerprint)
            # A fingerprint has all of its take's hashes only up to its largest.
            known = min(side[-1] if len(side) == _HASHES else 2**48 for side in (hashes, other_hashes))
            compared = min(sum(value <= known for value in side) for side in (hashes, other_hashes))
            share = len(set(hashes) & set(other_hashes)) / max(compared, 3)
            if share >= _LEAST_SHARED and _look_alike(brightness, other_brightness):
                copies[number] = Copy(twin, share)
                break
        else:
            for value in hashes:
                holders[value] += [number] * (len(holders[value]) < _MOST_COMPARED)
    return copies


def _mixed(bits: Array) -> Array:
    """SplitMix64's last step."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return np.asarray(bits ^ (bits >> np.uint64(31)))


def _parts(text: str) -> tuple[Array, list[int]]:
    numbers = unpacked([text])
    end = 1 + 4 * int(numbers[0])
    return numbers[1:end].reshape(-1, 4), (numbers[end::2] * 2**24 + numbers[end + 1 :: 2]).astype(np.int64).tolist()


def _look_alike(brightness: Array, other_brightness: Array) -> bool:
    """The same motion rendered in another scene is another episode. A copy may have fewer cameras, or other names."""
    if not (len(brightness) and len(other_brightness)):
        return True
    differences = abs(brightness[:, None] - other_brightness[None]).max(axis=2)
    return bool(differences.min(axis=int(len(brightness) <= len(other_brightness))).max() < _OTHER_PICTURES)
