"""The subsets of a dataset that an episode is in: its split, and robomimic's masks."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache
from typing import Any

from bagmill.formats.selection import Member, Selection

_SIDES = dict.fromkeys(("valid", "val", "validation", "test", "eval"), "valid") | {"train": "train"}
_SHARES = {"20_percent": 0.2, "50_percent": 0.5}
_USUAL = ("train", "valid", *(f"{name}{side}" for name in _SHARES for side in ("", "_train", "_valid")))
_NAME = re.compile(r"(?!(steps|episode_id|episode_metadata|horizon)$)\w[\w.-]{0,127}", re.ASCII)


def split_of(row: Mapping[str, Any], demonstration: str, valid: float) -> str:
    """The split goes by a hash of the demonstration, so its pieces stay together and never change sides."""
    if not valid:
        return "train"
    given, drawn = _given(row) or (), draw(demonstration.removesuffix("-0"))  # the first goes by its capture's ID
    return next((side for mask, side in _SIDES.items() if mask in given), "valid" if drawn < valid else "train")


def is_held_out(labels: str) -> bool:
    """Whether an episode's own set, or its label `masks`, holds it out."""
    return any(_SIDES.get(mask) == "valid" for mask in _given({"labels": labels}) or ())


def masks_of(row: Mapping[str, Any], demonstration: str, split: str, valid: float, *, is_set: bool) -> tuple[str, ...]:
    """If the split `is_set` by a group or a condition, the episode leaves its own masks of the other side."""
    if (given := _given(row)) is not None and is_set:
        return tuple(dict.fromkeys([*(name for name in given if _side_of(name) in (None, split)), split]))
    if given is not None:
        return tuple(dict.fromkeys([*given, split] if valid else given))
    drawn = draw(f"share {demonstration}")
    return _usual_masks(split, *(name for name, share in _SHARES.items() if drawn < share))


def _side_of(mask: str) -> str | None:
    return _SIDES.get(mask.rpartition("_")[2])


@cache
def _usual_masks(split: str, *shares: str) -> tuple[str, ...]:
    return split, *shares, *(f"{name}_{split}" for name in shares)


def with_bad_masks(selection: Selection) -> Iterator[tuple[Member, str]]:
    for member in selection.members:
        if (name := _bad_name(member.masks)) is not None:
            rule = "may hold only letters, digits, '_', '.' and '-', and may not be a field of an RLDS episode"
            yield member, f"its label `masks` has {name!r:.60}, but a mask's name {rule}. Correct the label."


@lru_cache(maxsize=256)
def _bad_name(masks: tuple[str, ...]) -> str | None:
    return next((name for name in masks if not _NAME.fullmatch(name)), None)


def mask_names(selection: Selection) -> list[str]:
    return [*_USUAL, *sorted({name for member in selection.members for name in member.masks} - set(_USUAL))]


def draw(text: str) -> float:
    """A number from 0 to 1 that never changes, however a set grows."""
    return int(hashlib.sha256(text.encode()).hexdigest()[:13], 16) / 16**13


def _given(row: Mapping[str, Any]) -> list[str] | None:
    masks = json.loads(labels).get("masks") if '"masks"' in (labels := row["labels"]) else None
    return [str(mask) for mask in masks] if isinstance(masks, list) else [masks] if isinstance(masks, str) else None
