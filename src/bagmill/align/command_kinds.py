"""Tells what each value of a command is: by the profile, by its set, by its name, or by what the robot then did."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from bagmill.model.episode import Array
from bagmill.model.meanings import PADDING, Meaning
from bagmill.model.rotations import is_axis
from bagmill.project.mappings import CommandMapping
from bagmill.readers.numbers import numbered

# Besides a profile's kinds: the state's exact change; a velocity or a delta of unknown scale; and what may be either.
DIFFERENCE, CHANGE, DOUBT = "difference", "change", "doubt"
_RULES = {"velocity": "mean", "delta": "delta", "tool_delta": "tool_delta", DIFFERENCE: "sum"}
_DELTA = re.compile(r"(.*[._/])?(delta([._/].*)?|d([xyz]|r[xyz]|roll|pitch|yaw))")
_VELOCITY = re.compile(r"(.*[._/])?(vel|velocity|velocities)([._/].*)?")
_GRIPPER = re.compile("grip|finger|jaw", re.IGNORECASE)

_EQUAL = 0.1  # the share of a command's size by which it may differ from what it equals
_FOLLOWED = 0.7  # the correlation from which a command goes with a measurement
_FEW_STEPS = 30  # fewer may go together by chance


class Evidence:
    """What was measured at each step of some episodes, and how it had changed by the next."""

    def __init__(self, measured: Sequence[Array], rate: float) -> None:
        self._values = np.nan_to_num(np.concatenate([rows[:-1] for rows in measured]))
        self._changes = np.nan_to_num(np.concatenate([np.diff(rows, axis=0) for rows in measured]))
        self._rate = rate

    def about(self, command: Array, name: str) -> str:
        """A kind, or "zero", "switch", "steady", "unknown", or one that "follows" or is "like" a position."""
        if not command.any():
            return "zero"
        misfits = {
            "position": _misfit(command, self._values),
            DIFFERENCE: _misfit(command, self._changes),
            "velocity": _misfit(command, self._changes * self._rate),
        }
        if misfits[best := min(misfits, key=misfits.__getitem__)] < _EQUAL:
            return "position" if misfits["position"] < _EQUAL else best
        if len(levels := np.unique(command)) <= 2:
            return "switch" if _GRIPPER.search(name) or (not is_axis(name) and not (levels % 1).any()) else "steady"
        with_value, with_change = _correlation(command, self._values), _correlation(command, self._changes)
        if with_change > max(_FOLLOWED, with_value + 0.1):
            return CHANGE
        if with_value > max(_FOLLOWED, with_change + 0.1):
            return "follows"
        return "like" if with_value > _FOLLOWED else "unknown"


Sample = Callable[[], tuple[Sequence[Array], Evidence]]  # a command's rows in each episode, with the evidence of those


def given_kinds(signal: str, count: int, mapping: CommandMapping) -> tuple[str, ...]:
    """The profile's `kind` for each value, or none. Raises ValueError if it has another length."""
    kinds = next((way.kind for way in (mapping, *mapping.branches.values()) if way.kind), ())
    if len(kinds) not in (0, 1, count):
        raise ValueError(f"the `kind` of {signal} lists {len(kinds)} words for {count} values. Give one, or one each.")
    return kinds * count if len(kinds) == 1 else kinds


def named_kind(name: str) -> str:
    return "delta" if _DELTA.fullmatch(name) else "velocity" if _VELOCITY.fullmatch(name) else ""


def kinds_of(stated: Sequence[Meaning], mapping: CommandMapping, sample: Sample) -> tuple[str, ...]:
    """Each value's kind, which is empty where it matters little, as for a switch. `stated` has each value."""
    signal, names = stated[0].signal, tuple(meaning.name for meaning in stated)
    if given := given_kinds(signal, len(names), mapping):
        return given
    if mapping.next_state:
        return ("position",) * len(names)
    # The name of a part, which its unnamed values take, says nothing of a gripper among them.
    is_unnamed = len(names) > 1 and names == numbered(signal, len(names))
    hint = named_kind(names[0]) if is_unnamed else ""
    known = [
        meaning.kind or ("velocity" if mapping.is_rate else "" if is_unnamed else named_kind(meaning.name))
        for meaning in stated
    ]
    if not all(known):
        episodes, evidence = sample()
        commands = np.nan_to_num(np.concatenate([rows[:-1] for rows in episodes], dtype=float))
        seen = ["" if known[column] else evidence.about(commands[:, column], name) for column, name in enumerate(names)]
        if hint:
            judged = [_hinted(hint, *pair) for pair in zip(seen, commands.T, strict=True)]
        else:
            judged = _judged(seen, names, is_brief=len(commands) < _FEW_STEPS)
        known = [kind or other for kind, other in zip(known, judged, strict=True)]
    return tuple("" if kind == PADDING else kind for kind in known)


def _hinted(hint: str, seen: str, command: Array) -> str:
    if seen == "switch":
        return ""
    if seen in ("zero", DIFFERENCE, CHANGE, "velocity") or command.min(initial=0) < 0 < command.max(initial=0):
        return hint
    return "position" if seen in ("position", "follows") else DOUBT


def _judged(seen: Sequence[str], names: Sequence[str], *, is_brief: bool) -> list[str]:
    """Beside values that are certainly changes, no other is taken for a position without evidence."""
    certain = next((kind for kind in seen if kind in (DIFFERENCE, "velocity")), "")
    moving = sum(kind not in ("zero", "switch", "steady") for kind in seen)
    verdicts = {kind: kind for kind in ("position", DIFFERENCE, "velocity")}
    if certain or 3 * seen.count(CHANGE) > moving:
        verdicts[CHANGE] = DOUBT if is_brief else CHANGE
    else:
        verdicts["follows"] = "position"
    if not certain:
        return [verdicts.get(kind, "") for kind in seen]
    verdicts |= {"unknown": DOUBT, "steady": DOUBT}
    of_axes = verdicts | {"zero": certain, "steady": certain, "like": DOUBT, "follows": DOUBT}
    return [(of_axes if is_axis(name) else verdicts).get(kind, "") for kind, name in zip(seen, names, strict=True)]


def gathering_rules(signal: str, kinds: Sequence[str]) -> tuple[str, ...]:
    """How each value is gathered over a longer step. Raises ValueError where that is unclear."""
    if CHANGE in kinds or DOUBT in kinds:
        raise ValueError(
            f"its {signal} goes with how the state changes, so `fps` must know whether it holds deltas or "
            "velocities. Give that part a `kind` in the profile, such as `kind: delta`, or a list with one of "
            "position, velocity, delta and tool_delta for each value."
        )
    return tuple(_RULES.get(kind, "first") for kind in kinds)


def _misfit(command: Array, columns: Array) -> float:
    return float(np.linalg.norm(columns - command[:, None], axis=0).min() / np.linalg.norm(command))


def _correlation(command: Array, columns: Array) -> float:
    command, columns = command - command.mean(), columns - columns.mean(axis=0)
    sizes = np.linalg.norm(columns, axis=0) * np.linalg.norm(command)
    return float((abs(command @ columns) / np.where(sizes > 0, sizes, np.inf)).max())
