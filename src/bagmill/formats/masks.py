"""robomimic's named subsets of a dataset."""

import hashlib
import re

from bagmill.formats.contract import Member, Selection

_SHARES = {"20_percent": 0.2, "50_percent": 0.5}
_USUAL = ("train", "valid", *(f"{name}{side}" for name in _SHARES for side in ("", "_train", "_valid")))
_NAME = re.compile(r"(?!(steps|episode_id|episode_metadata|horizon)$)\w[\w.-]{0,127}", re.ASCII)


def draw(text: str) -> float:
    """A number from 0 to 1 that never changes, however a set grows."""
    return int(hashlib.sha256(text.encode()).hexdigest()[:13], 16) / 16**13


def given_masks(labels: dict[str, object]) -> list[str] | None:
    masks = labels.get("masks")
    return [str(each) for each in masks] if isinstance(masks, list) else [masks] if isinstance(masks, str) else None


def masks_of(member: Member) -> list[str]:
    if (given := given_masks(member.facts["labels"])) is not None:
        return given
    shares = [name for name, share in _SHARES.items() if draw(f"share {member.id}") < share]
    return [member.split, *shares, *(f"{name}_{member.split}" for name in shares)]


def mask_names(selection: Selection) -> list[str]:
    masks = [masks_of(member) for member in selection.members]
    selection.refuse(
        [member for member, own in zip(selection.members, masks, strict=True) if not all(map(_NAME.fullmatch, own))],
        "A mask's name may hold only letters, digits, '_', '.' and '-', and may not be a field of an RLDS episode. "
        "The label `masks` breaks that in",
    )
    return [*_USUAL, *sorted({name for own in masks for name in own} - set(_USUAL))]
