"""What each dataset should hold now, and whether it may be published."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cache, cached_property, partial

import polars as pl

from bagmill.catalog.query import QueryError, collect, matching, unknown_labels
from bagmill.catalog.schema import COMPARED_COLUMNS
from bagmill.catalog.tables import episode_table, without_unused_labels
from bagmill.converters import code_version
from bagmill.episode import Layout
from bagmill.errors import DatasetError, StoreError, listed
from bagmill.formats.masks import masks_of, split_of
from bagmill.formats.registry import FORMATS
from bagmill.formats.selection import Member, Selection
from bagmill.formats.shaping import Shape
from bagmill.project.datasets import Dataset
from bagmill.quality.datasets import THRESHOLDS, DatasetCheck, check_dataset
from bagmill.quality.flags import AMONG_OTHERS, EXCLUDE, KEPT_OUT
from bagmill.quality.measurements import Summaries
from bagmill.stages.comparison import compare_episodes
from bagmill.stages.publishing.loss import find_loss, newly_flagged
from bagmill.stages.rows import Entry, episode_entries
from bagmill.stages.survey import Survey
from bagmill.store.damage import is_marked_damaged
from bagmill.store.keys import key_of
from bagmill.store.versions import Version, latest_version


@dataclass
class Plan:
    name: str
    settings: Dataset
    latest: Version | None
    selection: Selection | None = None  # None if no episode matches, or there is a problem
    manifest: pl.DataFrame | None = None
    is_current: bool = False
    unknown_labels: list[str] = field(default_factory=list)
    kept_out: dict[int, list[str]] = field(default_factory=dict)  # of the entries that match: their flags, or `exclude`
    problem: str | None = None
    loss: str | None = None  # a problem that --accept-loss overrides

    def kept_out_for(self) -> dict[str, int]:
        """How many episodes, each under its first reason."""
        return dict(Counter(reasons[0] for reasons in self.kept_out.values()).most_common())


class Plans:
    def __init__(self, survey: Survey) -> None:
        self.survey = survey
        self.entries = episode_entries(survey)
        self.comparison = compare_episodes(self.entries, survey.project.settings.checks)
        self._members: dict[tuple[int, float], Member] = {}

    @cached_property
    def table(self) -> pl.DataFrame:
        return episode_table(self.comparison.rows)

    @cached_property
    def datasets(self) -> dict[str, Plan]:
        plans = {}
        for name, settings in self.survey.project.settings.datasets.items():
            plan = plans[name] = Plan(name, settings, latest_version(self.survey.store, name))
            try:
                self._fill(plan)
            except QueryError as error:
                plan.problem = f"{self.survey.project.document.where(['datasets', name, 'where'])}: {error}"
            except DatasetError as error:
                plan.problem = str(error)
        return plans

    def _fill(self, plan: Plan) -> None:
        plan.loss = find_loss(self.survey, plan.name, plan.latest)
        usable = self.table.with_row_index("_row").filter(status="ok")
        where = plan.settings.where if len(usable) else None
        # A label that no episode has yet is null in all of them.
        plan.unknown_labels = unknown_labels(usable.columns, where)
        usable = usable.with_columns(pl.Series(name, [None] * len(usable)) for name in plan.unknown_labels)
        chosen = collect(matching(usable.lazy(), where), where)
        plan.kept_out = {row: out for row in chosen["_row"] if (out := self._reasons_out(row, plan.settings))}
        if plan.kept_out:
            chosen = chosen.filter(~pl.col("_row").is_in(list(plan.kept_out)))
            plan.loss = plan.loss or newly_flagged(
                plan.latest, self.entries, plan.kept_out, self.comparison.twins, set(chosen["_row"])
            )
        if chosen.is_empty():
            if plan.latest:
                why = (
                    plan.loss.rpartition(" It stays at ")[0]
                    if plan.loss
                    else f"all its episodes are kept out ({listed(plan.kept_out_for())})."
                    if plan.kept_out
                    else "no episode matches its `where` any more."
                )
                raise DatasetError(f"{why} An empty set is never published, so it stays at v{plan.latest.number}.")
            return
        rows = chosen["_row"].to_list()
        entries = [self.entries[row] for row in rows]
        shapes = _shapes(entries, plan.settings)
        layout = _one_layout(entries, shapes)
        members = [
            shape.member(self._member(row, plan.settings.valid)) for row, shape in zip(rows, shapes, strict=True)
        ]
        formats = [
            [name, code_version(*FORMATS[name].CONVERTERS), options.model_dump(exclude_defaults=True)]
            for name, options in sorted(plan.settings.formats.items())
        ]
        thresholds = self.survey.project.settings.checks.model_dump(include=THRESHOLDS, exclude_defaults=True)
        checked = [code_version("quality"), thresholds, [entry.row["findings"] for entry in entries]]
        key = key_of(plan.name, formats, [member.digest for member in members], checked)
        checks = cache(partial(self._checks, entries))
        plan.selection = Selection(plan.name, key, layout, members, plan.settings.formats, checks)
        plan.manifest = _on_their_own(without_unused_labels(chosen.drop("_row"))).with_columns(
            split=pl.Series([each.split for each in members])
        )
        plan.is_current = bool(
            plan.latest and published_key(plan.latest) == key and not is_marked_damaged(self.survey.store, plan.latest)
        )

    def _reasons_out(self, row_number: int, settings: Dataset) -> list[str]:
        flags = self.comparison.rows[row_number]["flags"]
        wrong = [flag for flag in flags if flag in KEPT_OUT and flag not in settings.allow]
        return [EXCLUDE, *wrong] if self.entries[row_number].is_excluded else wrong

    def _checks(self, entries: list[Entry]) -> list[DatasetCheck]:
        groups = defaultdict(list)
        for entry in entries:
            groups[id(entry.layout)].append(entry)
        parts = [
            (group[0].layout, [each.row for each in group], Summaries.of([each.measured for each in group]))
            for group in groups.values()
        ]
        return check_dataset([each.row for each in entries], parts, self.survey.project.settings.checks)

    def _member(self, row_number: int, valid: float) -> Member:
        if (row_number, valid) not in self._members:
            row, state, piece, demonstration, _ = self.entries[row_number]
            split = split_of(row, demonstration, valid)
            masks, content = masks_of(row, demonstration, split, valid), self.survey.content(state, piece)
            self._members[row_number, valid] = Member.of(row, split, masks, piece.clips, content)
        return self._members[row_number, valid]


def _on_their_own(rows: pl.DataFrame) -> pl.DataFrame:
    """Without what depends on other episodes, so that a version follows from its own."""
    flag = pl.element().struct.field("flag")
    return rows.with_columns(
        pl.col("flags").list.filter(~pl.element().is_in(AMONG_OTHERS)),
        pl.col("findings").list.filter(~flag.is_in(AMONG_OTHERS)),
        *(pl.lit(None, column.dtype).alias(name) for name, column in COMPARED_COLUMNS.items()),
    )


def published_key(version: Version) -> str | None:
    try:
        return str(version.settings["key"])
    except (FileNotFoundError, StoreError):
        return None


def _shapes(entries: list[Entry], settings: Dataset) -> list[Shape]:
    """One for each entry. Captures share their layout's object, which is far quicker to tell apart than to compare."""
    layouts = [entry.state.conversion.layout for entry in entries if entry.state.conversion]
    shapes = {key: Shape.of(settings, layout) for key, layout in {id(each): each for each in layouts}.items()}
    return [shapes[id(layout)] for layout in layouts]


def _one_layout(entries: list[Entry], shapes: list[Shape]) -> Layout:
    groups: dict[int, tuple[Layout, list[Entry]]] = {}
    for entry, shape in zip(entries, shapes, strict=True):
        groups.setdefault(id(shape), (shape.layout, []))[1].append(entry)
    kinds: dict[Layout, list[Entry]] = defaultdict(list)
    for layout, group in groups.values():
        kinds[layout] += group
    usual, *others = sorted(kinds, key=lambda layout: -len(kinds[layout]))
    if not others:
        return usual

    def some(layout: Layout) -> str:
        return listed((f"{each.row['episode_id']} ({each.state.title})" for each in kinds[layout]), 3)

    ours, theirs = _traits(usual), _traits(others[0])
    name = next(name for name in (*ours, *theirs) if ours.get(name) != theirs.get(name))
    raise DatasetError(
        f"its episodes differ in {name}: {ours.get(name, 'none')} in {some(usual)}, but {theirs.get(name, 'none')} in "
        f"{some(others[0])}. Make the profile give them one shape (`names`, `size`, `fps`), or part them with `where`."
    )


def _traits(layout: Layout) -> dict[str, str]:
    return {
        "rate": f"{float(layout.rate):.10g} fps",
        **{each.source: f"{each.dtype} [{listed(each.names, 100)}]" for each in layout.features},
        **{view.source: f"{view.width}x{view.height}" for view in layout.views},
        "the order of their parts": listed(layout.sources, 100),
        "origin": "a dataset's own steps" if layout.is_stepped else "steps that were aligned",
    }
