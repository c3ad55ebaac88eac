"""Joins unlike schemas by name into the one schema of a dataset with `pad`."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from bagmill.align.command_kinds import CHANGE, DIFFERENCE, DOUBT
from bagmill.errors import listed
from bagmill.formats.names import SIM_STATE, flat_name
from bagmill.formats.steps import usual_signals
from bagmill.model.episode import CameraSpec, Episode, EpisodeSchema, Feature
from bagmill.model.meanings import PADDING
from bagmill.model.padding import Padding

_GROUPS = ("state", "action", "observations", "signals")
# A name such as `x` says what it is only together with its part.
_GENERIC = re.compile(r"(.*[._/])?([dqrvw]?[xyzw]|d?(roll|pitch|yaw)|r\d\d)|(delta_)?(data|position|value|\d+)")
_NUMBERED = re.compile(r"(.*?)\d+")
_KINDS = {DIFFERENCE: "delta", CHANGE: "delta or velocity", DOUBT: ""}

_Column = tuple[str, str, int]  # its signal or only its group, its name, and how many before it have that name


def paddings_of(schemas: Sequence[EpisodeSchema], published: EpisodeSchema | None) -> list[Padding]:
    """Values keep the order of the `published` schema. Others follow in their part, in the order of `schemas`."""
    columns, dtypes = _Columns(schemas), defaultdict[_Column, set[str]](set)
    for part in (part for schema in schemas for part in columns.parts_of(schema)):
        for column in columns.of(part):
            dtypes[column].add(part.dtype)
    models, places = [*([published] if published else []), *schemas], dict[_Column, tuple[str, int]]()
    held = defaultdict[str, dict[_Column, str]](dict)  # by signal: each column's name
    for part in (part for model in models for part in columns.parts_of(model)):
        for column, name in zip(columns.of(part), part.names, strict=True):
            if column in dtypes and column not in places:
                places[column] = part.signal, len(held[part.signal])
                held[part.signal][column] = name
    features = (
        Feature(signal, _holding({dtype for column in names for dtype in dtypes[column]}), tuple(names.values()))
        for signal, names in held.items()
    )
    cameras = {camera.signal: camera for schema in schemas for camera in schema.cameras}
    order = dict.fromkeys(camera.signal for model in models for camera in model.cameras if camera.signal in cameras)
    joined = EpisodeSchema(
        schemas[0].rate,
        tuple(sorted(features, key=lambda part: _GROUPS.index(part.group))),
        tuple(cameras[signal] for signal in order),
        all(schema.is_stepped for schema in schemas),
        is_padded=True,
    )
    return [
        Padding(
            joined,
            {part.signal: tuple(places[column] for column in columns.of(part)) for part in columns.parts_of(schema)},
            tuple(camera.signal for camera in schema.cameras),
            tuple(
                places[column]
                for part in columns.parts_of(schema)
                for column, meaning in zip(columns.of(part), schema.stated(part), strict=False)
                if meaning.kind == PADDING
            ),
        )
        for schema in schemas
    ]


def unlike_commands(robots: Sequence[tuple[EpisodeSchema, Mapping[tuple[str, str], str]]]) -> dict[int, str]:
    """Why some schemas would put another kind of command into a column than those before them, by their number.

    Each schema comes with the kinds of its commands, by signal and name.
    """
    columns, taken, reasons = _Columns([schema for schema, _ in robots]), dict[_Column, str](), {}
    for number, (schema, kinds) in enumerate(robots):
        own = {
            column: _KINDS.get(kind, kind)
            for part in schema.group("action")
            for column, name in zip(columns.of(part), part.names, strict=True)
            if (kind := kinds.get((part.signal, name), DOUBT)) not in ("", DOUBT)
        }
        if unlike := [column for column, kind in own.items() if _differ(kind, taken.get(column, kind))]:
            reasons[number] = (
                f"its action's {listed(name for _, name, _ in unlike)} would join another kind of command: it has a "
                f"{own[unlike[0]]} where the other episodes have a {taken[unlike[0]]}. Give it a dataset of its own "
                "with `where`, or other `names` and `pad`. If that is wrong, give the profiles a `kind`."
            )
        else:
            taken |= {column: kind for column, kind in own.items() if column not in taken or kind != _KINDS[CHANGE]}
    return reasons


def _differ(one: str, other: str) -> bool:
    return one != other and (_KINDS[CHANGE] not in (one, other) or "position" in (one, other))


def joined_by_number(schemas: Sequence[EpisodeSchema]) -> str | None:
    """A note where names such as motor_5 join robots that have unlike numbers of them."""
    counts = defaultdict[tuple[str, str], set[int]](set)
    for schema in schemas:
        parts = (part for part in schema.features if part.group != "signals")
        stems = ((part.group, match[1]) for part in parts for match in map(_NUMBERED.fullmatch, part.names) if match)
        for stem, count in Counter(stems).items():
            counts[stem].add(count)
    for (_, prefix), unlike in ((stem, unlike) for stem, unlike in counts.items() if len(unlike) > 1):
        lengths = listed(map(str, sorted(unlike)))
        return (
            f"`pad` joins the values {prefix}N by their number, although its robots have {lengths} "
            "of them. A gripper may so join another robot's joint. Give them `names` in the profiles."
        )
    return None


def _holding(dtypes: set[str]) -> str:
    return np.result_type(*dtypes).name


class _Columns:
    """Tells which values of these schemas are one column."""

    def __init__(self, schemas: Sequence[EpisodeSchema]) -> None:
        counts = (Counter((part.group, name) for part in schema.features for name in part.names) for schema in schemas)
        self._repeated = {value for counted in counts for value, count in counted.items() if count > 1}
        states = {
            next((part.names for part in schema.group("signals") if part.name == SIM_STATE), None) for schema in schemas
        }
        self._has_one_simulator = len(states) == 1

    def parts_of(self, schema: EpisodeSchema) -> Iterator[Feature]:
        """A simulator cannot be reset to a padded state, so the dataset has `sim_state` only if all have the same."""
        return (part for part in schema.features if part.signal != f"signals.{SIM_STATE}" or self._has_one_simulator)

    def of(self, part: Feature) -> Iterator[_Column]:
        """A joint is found in whichever part it stands, since an imported set often has all its joints in one."""
        seen = Counter[str]()
        for name in part.names if part.group != "signals" or part.name == SIM_STATE else [part.name]:
            is_unique = (part.group, name) not in self._repeated and not _GENERIC.fullmatch(name)
            yield part.group if is_unique and part.group in ("state", "action") else part.signal, name, seen[name]
            seen[name] += 1


def obstacle(own: EpisodeSchema, others: Sequence[EpisodeSchema]) -> str | None:
    """Why no padding joins a schema to others that have its rate."""
    theirs: dict[str, CameraSpec] = {camera.signal: camera for other in others for camera in other.cameras}
    for camera in own.cameras:
        if (other := theirs.get(camera.signal, camera)) != camera:
            return (
                f"its {camera.signal} is {camera.width}x{camera.height}, but that of the other episodes is "
                f"{other.width}x{other.height}. Give the dataset a `size`."
            )
    observed = {part.name for schema in (own, *others) for part in schema.group("observations")}
    for name in observed & set(map(flat_name, (*own.cameras, *theirs.values()))):
        return f"{name!r} would name both a camera and an observation. Rename the camera with the dataset's `cameras`."
    return None


def padded(episode: Episode, padding: Padding, success: bool | None) -> Episode:
    """A reward or a flag that the episode lacks is what the formats would derive from its `success`, and not zero."""
    joined, never = padding.joined, np.zeros(len(episode), np.int64)
    values, usual = padding.padded(episode.values), usual_signals(len(episode), success)
    if "signals.terminated" in episode.values:
        usual["truncated"][-1] = not episode.values["signals.terminated"][-1, 0]
    for part in (part for part in joined.group("signals") if part.signal not in padding.places):
        values[part.signal][:, 0] = usual[part.name]
    origins = {target: signal for signal, places in reversed(list(padding.places.items())) for target, _ in places}
    stamps = {part.signal: episode.stamps.get(origins.get(part.signal, ""), never) for part in joined.features}
    ends = padding.padded({signal: episode.final.get(signal, rows[-1]) for signal, rows in episode.values.items()})
    final = {target: ends[target] for target, signal in origins.items() if signal in episode.final}
    absent = {camera.signal: never for camera in joined.cameras if camera.signal not in padding.cameras}
    return replace(
        episode,
        values=values,
        stamps=episode.stamps | stamps | absent,
        frames=episode.frames | absent,
        final={signal: frame for signal, frame in episode.final.items() if signal in padding.cameras} | final,
    )
