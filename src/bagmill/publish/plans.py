"""What each dataset should hold now, and whether it may be published."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from typing import Any

import polars as pl

from bagmill.catalog.comparison import Comparison, summaries_of
from bagmill.catalog.query import QueryError, collect, matching, undecided, unknown_labels
from bagmill.catalog.row_cache import schemas_of
from bagmill.catalog.rows import update_ledger
from bagmill.catalog.tables import episode_table
from bagmill.converters import code_version
from bagmill.errors import DatasetError, StoreError, listed
from bagmill.formats.selection import Member, Selection
from bagmill.ingest.capture_index import CaptureIndex
from bagmill.model.episode import EpisodeSchema
from bagmill.project.datasets import Dataset
from bagmill.project.load import Project
from bagmill.publish.fitting import Fit, fit_together
from bagmill.publish.loss import find_loss, held_rows, newly_flagged, newly_unfit
from bagmill.publish.members import Members
from bagmill.publish.ordering import joined_columns
from bagmill.publish.refusals import Refusals
from bagmill.publish.shaping import Shaping
from bagmill.quality.datasets import THRESHOLDS, DatasetCheck, check_dataset
from bagmill.quality.flags import EXCLUDE, KEPT_OUT
from bagmill.quality.measurements import Summaries
from bagmill.store.damage import is_marked_damaged
from bagmill.store.keys import key_of
from bagmill.store.versions import Version, latest_version

UNUSABLE_LABEL = "unusable_label"


@dataclass
class DatasetPlan:
    name: str
    settings: Dataset
    latest: Version | None
    refusals: Refusals
    selection: Selection | None = None  # None if no episode matches, or there is a problem
    manifest: Callable[[], pl.DataFrame] = pl.DataFrame
    is_current: bool = False
    unknown_labels: list[str] = field(default_factory=list)
    kept_out: dict[int, list[str]] = field(default_factory=dict)  # by row: its flags, `exclude`, or a kind of reason
    reasons: dict[int, str] = field(default_factory=dict)  # of those that neither a flag nor `exclude` explains
    order: dict[str, Any] = field(default_factory=dict)  # of its values, for the next version to keep
    problem: str | None = None
    loss: str | None = None  # a problem that --accept-loss overrides

    def keep_out(self, row: int, kind: str, reason: str) -> None:
        self.kept_out[row], self.reasons[row] = [kind], reason

    def kept_out_for(self) -> dict[str, int]:
        """How many episodes, each under its first reason."""
        return dict(Counter(reasons[0] for reasons in self.kept_out.values()).most_common())


class Plans:
    def __init__(self, index: CaptureIndex) -> None:
        self.index, self.has_new_rows = index, update_ledger(index)
        self.row_cache = index.row_cache
        self.schemas = schemas_of(self.row_cache)
        self.comparison = Comparison(self.row_cache, self.schemas, index.project.settings.checks)
        self._members = Members(index, self.schemas)
        self._rows = self._members.rows

    @cached_property
    def table(self) -> pl.DataFrame:
        return episode_table(self.comparison.applied())

    @cached_property
    def datasets(self) -> dict[str, DatasetPlan]:
        store, plans = self.index.store, {}
        for name, settings in self.index.project.settings.datasets.items():
            plans[name] = DatasetPlan(
                name,
                settings,
                latest_version(store, name),
                Refusals(store.derived, _formats(self.index.project, settings)),
            )
            self.revise(plans[name])
        return plans

    def revise(self, plan: DatasetPlan) -> None:
        """Work it out, or do so again after an episode was refused."""
        plan.selection, plan.is_current, plan.kept_out, plan.reasons = None, False, {}, {}
        try:
            self._fill(plan)
        except QueryError as error:
            plan.problem = f"{self.index.project.document.where(['datasets', plan.name, 'where'])}: {error}"
        except DatasetError as error:
            plan.problem = str(error)

    def _fill(self, plan: DatasetPlan) -> None:
        plan.loss = find_loss(self.index, self.row_cache, plan.name, plan.latest)
        fit = self._fitting(plan, self._chosen(plan))
        if not fit.members:
            if plan.latest:
                ending = f" An empty set is never published, so it stays at v{plan.latest.number}."
                raise DatasetError(self._why_empty(plan, fit) + ending)
            if fit.unfit:
                raise DatasetError(self._why_empty(plan, fit))
            return
        rows, members, (shape, _) = list(fit.members), list(fit.members.values()), fit.shapes[0]
        thresholds = self.index.project.settings.checks.model_dump(include=THRESHOLDS, exclude_defaults=True)
        checked = [code_version("quality"), thresholds, self.row_cache["findings"].gather(rows).to_list()]
        key = key_of(
            plan.name, _formats(self.index.project, plan.settings), [member.digest for member in members], checked
        )
        checks = cache(partial(self._checks, rows, fit.shapes))
        plan.selection = Selection(plan.name, key, shape.schema, members, plan.settings.formats, checks)
        plan.manifest = partial(self._manifest, rows, members)
        plan.order = {"layout": shape.ordered.to_json(), "profiles": self._profiles(rows)}
        plan.is_current = bool(
            plan.latest and published_key(plan.latest) == key and not is_marked_damaged(self.index.store, plan.latest)
        )

    def _why_empty(self, plan: DatasetPlan, fit: Fit) -> str:
        if fit.unfit:
            row, reason = self._rows[min(fit.unfit)], plan.reasons[min(fit.unfit)]
            return f"none of its episodes can be exported. For {row['robot']}/{row['capture_name']}: {reason}"
        if plan.loss:
            return plan.loss.rpartition(" It stays at ")[0]
        if plan.kept_out:
            return f"all its episodes are kept out ({listed(plan.kept_out_for())})."
        return "no episode matches its `where` any more."

    def _chosen(self, plan: DatasetPlan) -> list[int]:
        """The rows that match and are not kept out. Notes those that are."""
        where = plan.settings.where if (self.table["status"] == "ok").any() else None
        # A label that no episode has yet is null in all of them.
        plan.unknown_labels = unknown_labels(self.table.columns, where)
        table = self.table.with_columns(pl.Series(name, [None] * len(self.table)) for name in plan.unknown_labels)
        usable = table.with_columns(self.row_cache["_is_excluded"]).lazy().with_row_index("_row").filter(status="ok")
        wrong = [flag for flag in KEPT_OUT if flag not in plan.settings.allow]
        columns = pl.col("_row", "_is_excluded"), pl.col("flags").list.filter(pl.element().is_in(wrong))
        rows, matched = [], collect(matching(usable, where).select(columns), where)
        present = set(matched["_row"]) if self.comparison.twins else set()
        for row, is_excluded, flags in matched.iter_rows():
            # A set may be in a project twice on purpose, as for two datasets. Each dataset holds a take once.
            if flags == ["duplicate"] and self.schemas[row].is_stepped and self.comparison.twins[row] not in present:
                present.add(self.comparison.twins[row])
                flags = []
            if is_excluded or flags:
                plan.kept_out[row] = [EXCLUDE] * is_excluded + flags
            else:
                rows.append(row)
        if plan.kept_out and not plan.loss:
            plan.loss = newly_flagged(plan.latest, self._rows, plan.kept_out, self.comparison.twins, set(rows))
        rows = self._without_repeats(plan, rows) if plan.settings.valid else rows
        unjudged = undecided(usable, where).filter(~pl.col("_is_excluded")).select("_row", "_why")
        for row, why in collect(unjudged, where).iter_rows():
            plan.keep_out(row, UNUSABLE_LABEL, f"{why}. Set it with `bagmill label`.")
        return rows

    def _without_repeats(self, plan: DatasetPlan, rows: list[int]) -> list[int]:
        """A take that its set holds twice could be trained on and held out at once."""
        firsts: dict[int, int] = {}
        for row in sorted(rows, key=self.comparison.repeats.__contains__) if self.comparison.repeats else ():
            if (first := firsts.setdefault(self.comparison.repeats.get(row, row), row)) != row:
                reason = f"Its rows are also those of {self.comparison.title(first)}, and `valid` could part the two."
                plan.keep_out(row, "repeated_take", reason)
        return [row for row in rows if row not in plan.kept_out]

    def _fitting(self, plan: DatasetPlan, rows: list[int]) -> Fit:
        # Equal layouts are one object, which is far quicker to tell apart than to compare.
        by_identity = defaultdict(list)
        for row in rows:
            by_identity[id(self.schemas[row])].append(row)
        groups = {self.schemas[group[0]]: group for group in by_identity.values()}
        held = cache(partial(held_rows, self.index, self.row_cache, plan.name, plan.latest))
        order = self._published_order(plan.latest, groups, rows)
        fit = fit_together(plan.settings, self.index.project.formats, groups, self._members, plan.refusals, held, order)
        for row, (kind, reason) in fit.unfit.items():
            plan.keep_out(row, kind, reason)
        if fit.unfit and not plan.loss:
            reasons = {row: plan.reasons[row] for row in fit.unfit}
            plan.loss = newly_unfit(plan.latest, self._rows, held(), reasons, fit.members)
        return fit

    def _published_order(
        self, latest: Version | None, schemas_of: Iterable[EpisodeSchema], rows: list[int]
    ) -> EpisodeSchema | None:
        """A policy knows values only by their place, so that stays until an edit of the profiles moves them."""
        with suppress(FileNotFoundError, StoreError):
            if order := latest and latest.settings.get("order"):
                published = EpisodeSchema.from_json(order["layout"])
                is_native = any(schema.features == published.features for schema in schemas_of)
                return published if is_native or set(order["profiles"]) & set(self._profiles(rows)) else None
        return None

    def _profiles(self, rows: list[int]) -> list[str]:
        """Their names, each with the hash of its settings."""
        return sorted({each.partition("+")[2] for each in self.row_cache["converter_version"].gather(rows).unique()})

    def _manifest(self, rows: list[int], members: list[Member]) -> pl.DataFrame:
        """Without what depends on other episodes, so that a version follows from its own."""
        row_cache = self.row_cache if len(rows) == len(self.row_cache) else self.row_cache[rows]
        return episode_table(row_cache).with_columns(split=pl.Series([each.split for each in members]))

    def _checks(self, rows: list[int], shapes: list[tuple[Shaping, list[int]]]) -> list[DatasetCheck]:
        parts = []
        for shape, group in shapes:
            found, columns = summaries_of(self.row_cache, group), joined_columns(shape.given, shape.ordered)
            summaries = Summaries(*(each[:, columns] if each.ndim == 2 else each for each in found))
            parts.append((shape.ordered, [self._rows[each] for each in group], summaries))
        return check_dataset([self._rows[each] for each in rows], parts, self.index.project.settings.checks)


def _formats(project: Project, settings: Dataset) -> list[list[object]]:
    return [
        [name, project.formats[name].version(), options.model_dump(exclude_defaults=True)]
        for name, options in sorted(settings.formats.items())
    ]


def published_key(version: Version) -> str | None:
    try:
        return str(version.settings["key"])
    except (FileNotFoundError, StoreError):
        return None
