"""What each dataset should hold now, and whether it may be published."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property, partial

import polars as pl

from bagmill.catalog.query import QueryError, collect, matching, unknown_labels
from bagmill.catalog.tables import episode_table
from bagmill.converters import code_version
from bagmill.episode import Layout
from bagmill.errors import DatasetError, StoreError, listed
from bagmill.formats.registry import FORMATS
from bagmill.formats.selection import Member, Selection
from bagmill.formats.shaping import Shape
from bagmill.project.datasets import Dataset
from bagmill.quality.datasets import THRESHOLDS, DatasetCheck, check_dataset
from bagmill.quality.flags import EXCLUDE, KEPT_OUT
from bagmill.stages.comparison import Comparison, summaries_of
from bagmill.stages.ledger import layouts
from bagmill.stages.publishing.loss import find_loss, newly_flagged
from bagmill.stages.publishing.members import Members
from bagmill.stages.rows import update_ledger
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
    manifest: Callable[[], pl.DataFrame] = pl.DataFrame
    is_current: bool = False
    unknown_labels: list[str] = field(default_factory=list)
    kept_out: dict[int, list[str]] = field(default_factory=dict)  # of the rows that match: their flags, or `exclude`
    problem: str | None = None
    loss: str | None = None  # a problem that --accept-loss overrides

    def kept_out_for(self) -> dict[str, int]:
        """How many episodes, each under its first reason."""
        return dict(Counter(reasons[0] for reasons in self.kept_out.values()).most_common())


class Plans:
    def __init__(self, survey: Survey) -> None:
        self.survey, self.has_new_rows = survey, update_ledger(survey)
        self.ledger = survey.ledger
        self.layouts = layouts(self.ledger)
        self.comparison = Comparison(self.ledger, self.layouts, survey.project.settings.checks)
        self._members = Members(survey, self.layouts)
        self._rows = self._members.rows

    @cached_property
    def table(self) -> pl.DataFrame:
        return episode_table(self.comparison.applied())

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
        plan.loss = find_loss(self.survey, self.ledger, plan.name, plan.latest)
        rows = self._chosen(plan)
        if not rows:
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
        shapes = _shapes([self.layouts[row] for row in rows], plan.settings)
        members = [
            shape.member(self._members.of(row, plan.settings.valid)) for shape, row in zip(shapes, rows, strict=True)
        ]
        layout = _one_layout(members, shapes)
        formats = [
            [name, code_version(*FORMATS[name].CONVERTERS), options.model_dump(exclude_defaults=True)]
            for name, options in sorted(plan.settings.formats.items())
        ]
        thresholds = self.survey.project.settings.checks.model_dump(include=THRESHOLDS, exclude_defaults=True)
        checked = [code_version("quality"), thresholds, self.ledger["findings"].gather(rows).to_list()]
        key = key_of(plan.name, formats, [member.digest for member in members], checked)
        checks = cache(partial(self._checks, rows))
        plan.selection = Selection(plan.name, key, layout, members, plan.settings.formats, checks)
        plan.manifest = partial(self._manifest, rows, members)
        plan.is_current = bool(
            plan.latest and published_key(plan.latest) == key and not is_marked_damaged(self.survey.store, plan.latest)
        )

    def _chosen(self, plan: Plan) -> list[int]:
        """The rows that match and are not kept out. Notes those that are."""
        where = plan.settings.where if (self.table["status"] == "ok").any() else None
        # A label that no episode has yet is null in all of them.
        plan.unknown_labels = unknown_labels(self.table.columns, where)
        table = self.table.with_columns(pl.Series(name, [None] * len(self.table)) for name in plan.unknown_labels)
        usable = table.with_columns(self.ledger["_is_excluded"]).lazy().with_row_index("_row").filter(status="ok")
        wrong = [flag for flag in KEPT_OUT if flag not in plan.settings.allow]
        columns = pl.col("_row", "_is_excluded"), pl.col("flags").list.filter(pl.element().is_in(wrong))
        rows = []
        for row, is_excluded, flags in collect(matching(usable, where).select(columns), where).iter_rows():
            if is_excluded or flags:
                plan.kept_out[row] = [EXCLUDE] * is_excluded + flags
            else:
                rows.append(row)
        if plan.kept_out and not plan.loss:
            plan.loss = newly_flagged(plan.latest, self._rows, plan.kept_out, self.comparison.twins, set(rows))
        return rows

    def _manifest(self, rows: list[int], members: list[Member]) -> pl.DataFrame:
        """Without what depends on other episodes, so that a version follows from its own."""
        ledger = self.ledger if len(rows) == len(self.ledger) else self.ledger[rows]
        return episode_table(ledger).with_columns(split=pl.Series([each.split for each in members]))

    def _checks(self, rows: list[int]) -> list[DatasetCheck]:
        groups = defaultdict(list)
        for row in rows:
            groups[id(self.layouts[row])].append(row)
        parts = [
            (self.layouts[group[0]], [self._rows[each] for each in group], summaries_of(self.ledger, group))
            for group in groups.values()
        ]
        return check_dataset([self._rows[each] for each in rows], parts, self.survey.project.settings.checks)


def published_key(version: Version) -> str | None:
    try:
        return str(version.settings["key"])
    except (FileNotFoundError, StoreError):
        return None


def _shapes(layouts: list[Layout], settings: Dataset) -> list[Shape]:
    """One for each. Equal layouts are one object, which is far quicker to tell apart than to compare."""
    shapes = {key: Shape.of(settings, layout) for key, layout in {id(each): each for each in layouts}.items()}
    return [shapes[id(layout)] for layout in layouts]


def _one_layout(members: list[Member], shapes: list[Shape]) -> Layout:
    groups: dict[int, tuple[Layout, list[Member]]] = {}
    for member, shape in zip(members, shapes, strict=True):
        groups.setdefault(id(shape), (shape.layout, []))[1].append(member)
    kinds: dict[Layout, list[Member]] = defaultdict(list)
    for layout, group in groups.values():
        kinds[layout] += group
    usual, *others = sorted(kinds, key=lambda layout: -len(kinds[layout]))
    if not others:
        return usual

    def some(layout: Layout) -> str:
        return listed((each.about for each in kinds[layout]), 3)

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
