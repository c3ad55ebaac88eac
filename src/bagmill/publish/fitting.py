"""Finds which of a dataset's episodes fit together and into its formats. The rest are kept out."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from operator import attrgetter
from typing import NamedTuple, TypeVar

from bagmill.errors import DatasetError, listed
from bagmill.formats.format import Format
from bagmill.formats.selection import Member, Selection
from bagmill.model.episode import EpisodeSchema, Feature
from bagmill.model.meanings import PADDING
from bagmill.project.datasets import Dataset
from bagmill.publish.choosing import Omission
from bagmill.publish.joining import obstacle, paddings_of, unlike_commands
from bagmill.publish.joining_annotations import Annotations, join_annotations
from bagmill.publish.reasons import NOT_EXPORTABLE, OTHER_SHAPE
from bagmill.publish.refusals import Refusals
from bagmill.publish.shaping import Shaping
from bagmill.publish.thinning import Rules
from bagmill.publish.thinning_rules import Kinds

_FLOATS = ("float16", "float32", "float64")

Held = Callable[[], Collection[int]]  # the rows that the newest version has
Shaped = list[tuple[Shaping, list[int]]]  # each with its rows
_Key = TypeVar("_Key")


class Batch(NamedTuple):
    """Episodes that a dataset shapes alike."""

    schema: EpisodeSchema
    rows: list[int]
    rules: Callable[[], Rules]  # for the dataset's `fps`
    kinds: Callable[[], Kinds]  # the same function for batches that are judged together


class PublishedOrder(NamedTuple):
    own: EpisodeSchema | None = None  # of one robot's values
    joined: EpisodeSchema | None = None  # with `pad`


@dataclass(frozen=True)
class Fit:
    """Episodes are given by their row in the catalog."""

    members: dict[int, Member] = field(default_factory=dict)  # those that stay, in order
    shapings: Shaped = field(default_factory=list)  # which all give one shape
    unfit: dict[int, Omission] = field(default_factory=dict)
    schema: EpisodeSchema | None = None  # the dataset's, if any episode stays
    limited: dict[int, Omission] = field(default_factory=dict)  # those that fit, but are past the `limit`


@dataclass(frozen=True)
class Fitting:
    """Fits one dataset's episodes together, once."""

    settings: Dataset
    formats: Mapping[str, Format]
    member_of: Callable[[int], Member]
    refusals: Refusals
    held: Held
    published: PublishedOrder
    limit: Callable[[Mapping[int, Member]], dict[int, Omission]] | None
    _unfit: dict[int, Omission] = field(default_factory=dict)
    _members: dict[int, Member] = field(default_factory=dict)

    def fit(self, batches: Sequence[Batch]) -> Fit:
        shaped, limited = self._shaped(batches), dict[int, Omission]()
        alike = self._joinable(shaped) if self.settings.pad else self._of_one_shape(self._admitted(shaped))
        alike = self._of_like_commands(alike, batches)
        _, clashes = self._annotations(alike)
        self._unfit.update((row, Omission(OTHER_SHAPE, reason)) for row, reason in clashes.items())
        alike = [(shaping, rows) for shaping, rows in alike if rows[0] not in clashes]
        # A robot none of whose episodes stay has no say in the dataset's columns and dtypes.
        while alike:
            joined = self._joined(alike)
            members = {row: self._members[row] for row in sorted(row for _, rows in joined for row in rows)}
            limited |= self.limit(members) if self.limit else {}
            stay = [[row for row in rows if row not in self._unfit and row not in limited] for _, rows in alike]
            if all(stay):
                final = [(shaping, rows) for (shaping, _), rows in zip(joined, stay, strict=True)]
                staying = {row: member for row, member in members.items() if row not in limited}
                return Fit(staying, final, self._unfit, self._schema(final), limited)
            alike = [(shaping, rows) for (shaping, _), rows in zip(alike, stay, strict=True) if rows]
            self._admitted(alike if not self.settings.pad else [])
        return Fit(unfit=self._unfit, limited=limited)

    def _shaped(self, batches: Sequence[Batch]) -> Shaped:
        ranked = _ranked({number: batch.rows for number, batch in enumerate(batches)}, self.held)
        models = [*filter(None, [self.published.own]), *(batches[number].schema for number in ranked)]
        floats, shaped = _widest_floats(self.settings, {batch.schema: None for batch in batches}, models), []
        for given, rows, rules, _ in batches:
            try:
                shaped.append((Shaping.of(self.settings, given, models, floats.get(given), rules), rows))
            except DatasetError as error:
                self._unfit.update(dict.fromkeys(rows, Omission(NOT_EXPORTABLE, str(error))))
        return shaped

    def _admitted(self, shaped: Shaped) -> Shaped:
        """Makes the members, and leaves out those that a format refuses."""
        admitted = []
        for shaping, rows in shaped:
            group = {row: shaping.member(self.member_of(row)) for row in rows}
            try:
                refused = dict(_refused(self.settings, self.formats, shaping.schema, group, self.refusals))
            except DatasetError as error:
                refused = dict.fromkeys(rows, str(error))
            self._unfit.update((row, Omission(NOT_EXPORTABLE, reason)) for row, reason in refused.items())
            self._members.update(group)
            admitted += [(shaping, rows)] if (rows := [row for row in rows if row not in refused]) else []
        return admitted

    def _of_one_shape(self, shaped: Shaped, trait: Callable[[EpisodeSchema], object] | None = None) -> Shaped:
        """Those with the dataset's shape, or only with its value of one `trait`."""
        by_shape = defaultdict[object, Shaped](list)
        for shaping, rows in shaped:
            by_shape[(trait or _comparable)(shaping.schema)].append((shaping, rows))
        rows_of = {shape: [row for _, rows in alike for row in rows] for shape, alike in by_shape.items()}
        chosen, *others = [by_shape[shape] for shape in _ranked(rows_of, self.held)] or [[]]
        for shaping, rows in (pair for alike in others for pair in alike):
            self._unfit.update(
                dict.fromkeys(rows, Omission(OTHER_SHAPE, _difference(shaping.schema, chosen[0][0].schema)))
            )
        return chosen

    def _joinable(self, shaped: Shaped) -> Shaped:
        """Those that padding can join, in the order in which they came."""
        shaped, joinable = self._of_one_shape(shaped, attrgetter("rate")), Shaped()
        for number in _ranked({number: rows for number, (_, rows) in enumerate(shaped)}, self.held):
            shaping, rows = shaped[number]
            if reason := obstacle(shaping.schema, [other.schema for other, _ in joinable]):
                self._unfit.update(dict.fromkeys(rows, Omission(OTHER_SHAPE, reason)))
            else:
                joinable.append((shaping, rows))
        return sorted(joinable, key=lambda pair: pair[1][0])

    def _of_like_commands(self, shaped: Shaped, batches: Sequence[Batch]) -> Shaped:
        """Those that put no position into a column of deltas, or the like."""
        if len({batch.kinds for batch in batches}) < 2:
            return shaped
        ranked, robots = _ranked({number: rows for number, (_, rows) in enumerate(shaped)}, self.held), []
        judges = {row: batch.kinds for batch in batches for row in batch.rows}
        for shaping, rows in map(shaped.__getitem__, ranked):
            told, forms = judges[rows[0]](), {part.feature.signal: part for part in shaping.actions}
            parts = [part for part in shaping.given.features if part.signal in told.keys() - forms.keys()]
            kinds = {(p.signal, name): kind for p in parts for name, kind in zip(p.names, told[p.signal], strict=True)}
            kinds |= {(signal, name): form.kind for signal, form in forms.items() for name in form.feature.names}
            robots.append((shaping.schema, kinds))
        for place, reason in unlike_commands(robots).items():
            self._unfit.update(dict.fromkeys(shaped[ranked[place]][1], Omission(OTHER_SHAPE, reason)))
        return [(shaping, rows) for shaping, rows in shaped if rows[0] not in self._unfit]

    def _joined(self, alike: Shaped) -> Shaped:
        if self.settings.pad:
            paddings = paddings_of([shaping.schema for shaping, _ in alike], self.published.joined)
            pairs = zip(alike, paddings, strict=True)
            return self._admitted([(replace(shaping, padding=padding), rows) for (shaping, rows), padding in pairs])
        are_mixed = len({shaping.given.is_stepped for shaping, _ in alike}) > 1
        some_state = len({bool(shaping.convention) for shaping, _ in alike}) > 1
        if not (are_mixed or some_state):
            return alike
        mixed = []
        for shaping, rows in alike:
            among = are_mixed and shaping.given.is_stepped, some_state and not shaping.convention
            mixed.append((replace(shaping, among_recordings=among[0], among_conventions=among[1]), rows))
        return self._admitted(mixed)

    def _annotations(self, shaped: Shaped) -> tuple[Annotations, dict[int, str]]:
        by_annotations = defaultdict[Annotations, list[int]](list)
        for shaping, rows in shaped:
            by_annotations[shaping.given.annotations] += rows
        return join_annotations(by_annotations, partial(_ranked, held=self.held))

    def _schema(self, shaped: Shaped) -> EpisodeSchema:
        precise = {signal for shaping, _ in shaped for signal in shaping.schema.precise}
        meanings = {one[:2]: one for shaping, _ in shaped for one in shaping.schema.meanings if one.kind != PADDING}
        schema = replace(shaped[0][0].schema, annotations=self._annotations(shaped)[0], precise=tuple(sorted(precise)))
        return replace(schema, meanings=tuple(meanings.values()))


def _comparable(schema: EpisodeSchema) -> EpisodeSchema:
    """What the episodes of a dataset must share. Where they came from, and what their reward was called, is not."""
    features = tuple(Feature(part.signal, part.dtype, _value_names(part)) for part in schema.features)
    return replace(schema.shape, features=features, is_stepped=False)


def _value_names(part: Feature) -> tuple[str, ...]:
    return (part.name,) if part.group == "signals" and len(part.names) == 1 else part.names


def _widest_floats(
    settings: Dataset, schemas: Iterable[EpisodeSchema], models: list[EpisodeSchema]
) -> dict[EpisodeSchema, dict[str, str]]:
    """Schemas that differ only in the widths of their floats all get the widest, in which no value changes."""
    found, by_shape = {}, defaultdict[EpisodeSchema, dict[str, str]](dict)
    for given in schemas:
        with suppress(DatasetError):
            shaped = Shaping.of(settings, given, models).schema
            features = tuple(replace(part, dtype=_kind(part)) for part in shaped.features)
            found[given] = widest = by_shape[_comparable(replace(shaped, features=features))]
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
    key = setting if can_be_set and setting in ("fps", "size") else "pad: true"
    return (
        f"it differs from the other episodes in {name}{values}. {remedy} it a dataset of its own with `where`. "
        f"The dataset's `{key}` can join them."
    )


def _traits(schema: EpisodeSchema) -> dict[tuple[str, str | None], str]:
    """What a schema has, by the trait's name and the profile's setting that decides it."""
    return {
        ("rate", "fps"): f"{float(schema.rate):.10g} fps",
        **{(part.signal, "names"): f"[{listed(_value_names(part), 100)}]" for part in schema.features},
        **{(camera.signal, "size"): f"{camera.width}x{camera.height}" for camera in schema.cameras},
        ("the order of its parts", None): listed(schema.signals, 100),
        **{(f"the dtype of {part.signal}", None): _kind(part) for part in schema.features},
    }


def _kind(part: Feature) -> str:
    return "floats" if part.dtype in _FLOATS else part.dtype
