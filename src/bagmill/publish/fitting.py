"""Finds which of a dataset's episodes fit together and into its formats. The rest are kept out."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

from bagmill.errors import DatasetError, listed
from bagmill.formats.format import Format
from bagmill.formats.selection import Member, Selection
from bagmill.model.episode import EpisodeSchema, Feature
from bagmill.project.datasets import Dataset
from bagmill.publish.choosing import Omission
from bagmill.publish.joining_annotations import Annotations, join_annotations
from bagmill.publish.members import Members
from bagmill.publish.refusals import Refusals
from bagmill.publish.shaping import Shaping

OTHER_SHAPE, NOT_EXPORTABLE = "other_shape", "not_exportable"
_FLOATS = ("float16", "float32", "float64")

Held = Callable[[], Collection[int]]  # the rows that the newest version has
_Key = TypeVar("_Key")


@dataclass(frozen=True)
class Fit:
    """Episodes are given by their row in the catalog."""

    members: dict[int, Member] = field(default_factory=dict)  # those that stay, in order
    shapings: list[tuple[Shaping, list[int]]] = field(default_factory=list)  # which all give one shape
    unfit: dict[int, Omission] = field(default_factory=dict)
    schema: EpisodeSchema | None = None  # the dataset's, if any episode stays


def fit_together(
    settings: Dataset,
    formats: Mapping[str, Format],
    groups: Mapping[EpisodeSchema, list[int]],
    members: Members,
    refusals: Refusals,
    held: Held,
    published_order: EpisodeSchema | None,
) -> Fit:
    """`groups` has the rows by their own schema."""
    fitting, unfit = dict[int, Member](), dict[int, Omission]()
    models = [*([published_order] if published_order else []), *_ranked(groups, held)]
    shapings, rows_of = defaultdict(list), defaultdict[EpisodeSchema, list[int]](list)
    floats = _widest_floats(settings, groups, models)
    for given, rows in groups.items():
        try:
            shaping = Shaping.of(settings, given, models, floats.get(given))
            group = {row: shaping.member(members.of(row, settings.valid)) for row in rows}
            refused = dict(_refused(settings, formats, shaping.schema, group, refusals))
        except DatasetError as error:
            unfit |= dict.fromkeys(rows, Omission(NOT_EXPORTABLE, str(error)))
            continue
        unfit |= {row: Omission(NOT_EXPORTABLE, reason) for row, reason in refused.items()}
        if rows := [row for row in rows if row not in refused]:
            fitting |= group
            shapings[shape := shaping.schema.shape].append((shaping, rows))
            rows_of[shape] += rows
    if not rows_of:
        return Fit(unfit=unfit)
    schema, *others = _ranked(rows_of, held)
    for other in others:
        unfit |= dict.fromkeys(rows_of[other], Omission(OTHER_SHAPE, _difference(other, schema)))
    by_annotations = defaultdict[Annotations, list[int]](list)
    for shaping, rows in shapings[schema]:
        by_annotations[shaping.given.annotations] += rows
    annotations, clashes = join_annotations(by_annotations, partial(_ranked, held=held))
    unfit |= {row: Omission(OTHER_SHAPE, reason) for row, reason in clashes.items()}
    precise = {signal for shaping, _ in shapings[schema] for signal in shaping.schema.precise}
    return Fit(
        {row: fitting[row] for row in sorted(rows_of[schema]) if row not in clashes},
        [(shaping, rows) for shaping, rows in shapings[schema] if rows[0] not in clashes],
        unfit,
        replace(schema, annotations=annotations, precise=tuple(sorted(precise))),
    )


def _widest_floats(
    settings: Dataset, schemas: Iterable[EpisodeSchema], models: list[EpisodeSchema]
) -> dict[EpisodeSchema, dict[str, str]]:
    """Schemas that differ only in the widths of their floats all get the widest, in which no value changes."""
    found, by_shape = {}, defaultdict[EpisodeSchema, dict[str, str]](dict)
    for given in schemas:
        with suppress(DatasetError):
            shaped = Shaping.of(settings, given, models).schema
            features = tuple(replace(part, dtype=_kind(part)) for part in shaped.features)
            found[given] = widest = by_shape[replace(shaped, features=features).shape]
            for part in (part for part in given.features if part.dtype in _FLOATS and not part.default):
                widest[part.signal] = max(part.dtype, widest.get(part.signal, part.dtype), key=_FLOATS.index)
    return {
        given: {part.signal: widest[part.signal] for part in given.features if part.signal in widest}
        for given, widest in found.items()
    }


def _ranked(groups: Mapping[_Key, list[int]], held: Held) -> list[_Key]:
    """What is published counts first, so that newcomers never push it out. Then the most, and then the earliest."""
    had = held() if len(groups) > 1 else ()
    votes = {key: (-sum(row in had for row in rows), -len(rows), min(rows)) for key, rows in groups.items()}
    return sorted(votes, key=votes.__getitem__)


def _refused(
    settings: Dataset,
    formats: Mapping[str, Format],
    schema: EpisodeSchema,
    group: dict[int, Member],
    refusals: Refusals,
) -> Iterator[tuple[int, str]]:
    selection = Selection("", "", schema, list(group.values()), settings.formats)
    reasons = {
        id(member): why for name in settings.formats for member, why in formats[name].writer().refusals(selection)
    }
    for row, member in group.items() if reasons or refusals else ():
        if reason := reasons.get(id(member)) or refusals.reason(member):
            yield row, reason


def _difference(own: EpisodeSchema, datasets: EpisodeSchema) -> str:
    ours, theirs = _traits(own), _traits(datasets)
    trait = next((trait for trait in (*theirs, *ours) if ours.get(trait) != theirs.get(trait)), None)
    name, setting = trait or ("its names", "names")
    values = f": it has {ours.get(trait, 'none')}, and they have {theirs.get(trait, 'none')}" if trait else ""
    # No setting gives an episode a part that it lacks.
    can_be_set = setting and (trait in ours) == (trait in theirs)
    remedy = f"Set one `{setting}` in the profiles, or give" if can_be_set else "Give"
    return f"it differs from the other episodes in {name}{values}. {remedy} it a dataset of its own with `where`."


def _traits(schema: EpisodeSchema) -> dict[tuple[str, str | None], str]:
    """What a schema has, by the trait's name and the profile's setting that decides it."""
    return {
        ("origin", None): "a dataset's own steps" if schema.is_stepped else "steps that were aligned",
        ("rate", "fps"): f"{float(schema.rate):.10g} fps",
        **{(part.signal, "names"): f"[{listed(part.names, 100)}]" for part in schema.features},
        **{(camera.signal, "size"): f"{camera.width}x{camera.height}" for camera in schema.cameras},
        ("the order of its parts", None): listed(schema.signals, 100),
        **{(f"the dtype of {part.signal}", None): _kind(part) for part in schema.features},
    }


def _kind(part: Feature) -> str:
    return "floats" if part.dtype in _FLOATS else part.dtype
