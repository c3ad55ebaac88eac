"""Plans each dataset's next version: which episodes it holds, its key, and whether it may be published."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

import polars as pl

from bagmill.catalog.build import Catalog
from bagmill.catalog.comparison import summaries_of
from bagmill.catalog.query import QueryError
from bagmill.catalog.row_views import RowViews
from bagmill.catalog.tables import episode_table
from bagmill.errors import StoreError, listed
from bagmill.formats.selection import Member, Selection
from bagmill.model.episode import Episode, EpisodeSchema
from bagmill.project.datasets import Dataset, HeldOut
from bagmill.project.profile import Profile
from bagmill.publish.choosing import Omission, choose_episodes
from bagmill.publish.fitting import Batch, Fit, Fitting, Held, PublishedOrder
from bagmill.publish.joining import joined_by_number
from bagmill.publish.limiting import Limiter
from bagmill.publish.loss import lost_to_failures, lost_to_fitting, lost_to_flags, published_rows
from bagmill.publish.members import Members
from bagmill.publish.ordering import joined_columns
from bagmill.publish.refusals import Refusals
from bagmill.publish.setups import RobotSetup, robot_setups
from bagmill.publish.shaping import Shaping
from bagmill.publish.splitting import Sides, sides_of
from bagmill.publish.thinning import Rules
from bagmill.publish.thinning_rules import Kinds, command_kinds, thinning_rules
from bagmill.publish.withholding import note_on_unknown
from bagmill.quality.datasets import DatasetCheck, check_dataset
from bagmill.quality.measurements import Summaries
from bagmill.store.damage import is_marked_damaged
from bagmill.store.keys import key_of
from bagmill.store.versions import Version, latest_version

_SAMPLED_EPISODES = 8


@dataclass(frozen=True)
class DatasetPlan:
    name: str
    settings: Dataset
    latest: Version | None
    refusals: Refusals
    selection: Selection | None = None  # None if no episode matches, or there is a problem
    manifest: Callable[[], pl.DataFrame] = pl.DataFrame
    setups: Callable[[], dict[str, RobotSetup]] = dict  # for the adapter
    exported_manifest: Callable[[], pl.DataFrame] = pl.DataFrame  # with only the dataset's `labels`
    order: Mapping[str, Any] = field(default_factory=dict)  # of its values, for the next version to keep
    moved_groups: Mapping[str, str] = field(default_factory=dict)  # by `valid`, for the next version to keep
    notes: tuple[str, ...] = ()  # on labels that `valid`, `limit` and `labels` miss, and on what `pad` joins
    is_current: bool = False  # the latest version is this very one
    flagged: Mapping[int, list[str]] = field(default_factory=dict)  # by row: `exclude`, or the flags that keep it out
    omitted: Mapping[int, Omission] = field(default_factory=dict)  # by row: the others that are kept out
    unknown_labels: tuple[str, ...] = ()
    is_empty: bool = False  # its `where` matches no episode, or only some that a flag or a label keeps out
    problem: str | None = None
    loss: str | None = None  # a problem that --accept-loss overrides

    def kept_out(self) -> dict[int, str]:
        """By row, the first flag or kind of reason."""
        return {row: flags[0] for row, flags in self.flagged.items()} | {
            row: omission.kind for row, omission in self.omitted.items()
        }


class Planner:
    def __init__(self, catalog: Catalog) -> None:
        self.catalog, self._project, self._store = catalog, catalog.index.project, catalog.index.store
        self._members_with = cache(partial(Members, catalog))  # shared by the datasets that export the same labels
        self._members = self._members_with(None)
        self._rows = self._members.rows

    def plan_all(self) -> list[DatasetPlan]:
        return [self.plan(name) for name in self._project.settings.datasets]

    def plan(self, name: str, refused: Mapping[str, str] | None = None) -> DatasetPlan:
        """`refused` has the reasons of the episodes that a format failed on in this run, by their digests."""
        catalog, settings, latest = (
            self.catalog,
            self._project.settings.datasets[name],
            latest_version(self._store, name),
        )
        plan = DatasetPlan(
            name, settings, latest, Refusals(self._store.derived, self._formats(settings), refused or {})
        )
        loss = lost_to_failures(catalog, name, latest)
        held, setting = cache(partial(published_rows, catalog, name, latest)), "where"
        try:
            choice, setting = choose_episodes(catalog, settings), "valid"
            split = partial(sides_of, catalog, settings.valid, choice.rows, _moved_groups(plan), held)
            sides, setting = split(choice.rows), "limit"
            limit = Limiter(catalog.episodes, settings.limit, held) if settings.limit and choice.rows else None
        except QueryError as error:
            return replace(plan, problem=f"{self._project.document.where(['datasets', name, setting])}: {error}")
        fit = self._fit(plan, choice.rows, sides, held, limit)
        # Only the groups whose episodes stay can fill an empty side.
        if isinstance(settings.valid, HeldOut) and settings.valid.by and len(fit.members) < len(choice.rows):
            before, sides = sides, split(fit.members)
            fit = fit if sides.moved == before.moved else self._fit(plan, choice.rows, sides, held, limit)
        if choice.flagged and not loss:
            staying = {*choice.rows, *choice.omitted}
            loss = lost_to_flags(latest, self._rows, choice.flagged, catalog.comparison.twins, staying)
        if fit.unfit and not loss:
            loss = lost_to_fitting(latest, self._rows, held(), fit.unfit, [*fit.members, *fit.limited])
        omitted, unknown = choice.omitted | fit.unfit | fit.limited, tuple(choice.unknown_labels)
        plan = replace(plan, flagged=choice.flagged, omitted=omitted, unknown_labels=unknown, loss=loss)
        numbered = joined_by_number([shaping.formed for shaping, _ in fit.shapings])
        notes = sides.note, limit.note if limit else None, note_on_unknown(catalog, settings.labels or ()), numbered
        plan = replace(plan, moved_groups=sides.moved, notes=tuple(filter(None, notes)))
        if fit.members:
            return self._with_selection(plan, fit)
        plan = replace(plan, is_empty=not fit.unfit)
        if latest:
            ending = f" An empty set is never published, so it stays at v{latest.number}."
            return replace(plan, problem=self._why_empty(plan, fit) + ending)
        return replace(plan, problem=self._why_empty(plan, fit)) if fit.unfit else plan

    def _fit(self, plan: DatasetPlan, rows: list[int], sides: Sides, held: Held, limit: Limiter | None) -> Fit:
        settings, batches = plan.settings, self._batches(plan.settings, rows)
        share = 0 if isinstance(settings.valid, HeldOut) else settings.valid
        members = self._members_with(settings.exported_labels)

        def member_of(row: int) -> Member:
            return members.of(row, share, sides.splits.get(row))

        order = self._published_order(plan.latest, [batch.schema for batch in batches], rows)
        return Fitting(settings, self._project.formats, member_of, plan.refusals, held, order, limit).fit(batches)

    def _batches(self, settings: Dataset, rows: list[int]) -> list[Batch]:
        # Equal schemas are one object, which is far quicker to tell apart than to compare.
        by_identity, schemas = defaultdict(list), self._members_with(settings.exported_labels).schemas
        folder = pl.col("capture_name").str.extract(r"^(.*)/episode_\d{6}$").fill_null("")  # of a LeRobot set
        profiles, sets = map(pl.Series.to_list, self.catalog.rows.select("profile", pl.col("robot") + "/" + folder))
        for row in rows:
            # Imported sets that share a profile may still mean other things by their actions.
            schema = schemas[row]
            by_identity[id(schema), profiles[row], schema.is_stepped and sets[row]].append(row)
        # Episodes are judged together whatever annotations they have.
        samples, batches = defaultdict[object, list[int]](list), []
        judges: dict[object, Callable[[], Kinds]] = {}
        for (_, name, origin), group in by_identity.items():
            schema, profile = schemas[group[0]], self._project.settings.profiles[name]
            samples[alike := (schema.features, schema.meanings, name, origin)] += group[:_SAMPLED_EPISODES]
            judge = cache(partial(command_kinds, schema, profile, partial(self._first_episodes, samples[alike])))
            kinds = judges.setdefault(alike, judge)
            batches.append(Batch(schema, group, partial(_thinning_rules, schema, profile, kinds), kinds))
        return batches

    def _first_episodes(self, rows: list[int]) -> list[Episode]:
        return [self._members.piece(row).episode() for row in sorted(rows)[:_SAMPLED_EPISODES]]

    def _with_selection(self, plan: DatasetPlan, fit: Fit) -> DatasetPlan:
        assert fit.schema is not None
        rows, members, (shaping, _) = list(fit.members), list(fit.members.values()), fit.shapings[0]
        findings = self.catalog.rows["findings"].gather(rows).to_list()
        checked = [self._project.checks.version, self._project.checks.changed_dataset_thresholds, findings]
        key = key_of(plan.name, self._formats(plan.settings), [member.digest for member in members], checked)
        joined = {"joined": fit.schema.shape.to_json()} if fit.schema.is_padded else {}
        exported = self._members_with(plan.settings.exported_labels)
        checks, latest = cache(partial(self._checks, exported.rows, rows, fit.shapings)), plan.latest
        return replace(
            plan,
            selection=Selection(plan.name, key, fit.schema, members, plan.settings.formats, checks),
            setups=partial(robot_setups, self.catalog, fit.shapings),
            manifest=partial(self._manifest, self.catalog.rows, rows, members, float(fit.schema.rate)),
            exported_manifest=partial(self._manifest, exported.table, rows, members, float(fit.schema.rate)),
            order={"layout": shaping.ordered.shape.to_json(), "profiles": self._profiles(rows)} | joined,
            is_current=bool(latest and published_key(latest) == key and not is_marked_damaged(self._store, latest)),
        )

    def _why_empty(self, plan: DatasetPlan, fit: Fit) -> str:
        if fit.unfit:
            row, (_, reason) = self._rows[min(fit.unfit)], fit.unfit[min(fit.unfit)]
            return f"none of its episodes can be exported. For {row['robot']}/{row['capture_name']}: {reason}"
        if plan.loss:
            return plan.loss.rpartition(" It stays at ")[0]
        if kinds := Counter(plan.kept_out().values()).most_common():
            return f"all its episodes are kept out ({listed(kind for kind, _ in kinds)})."
        return "no episode matches its `where` any more."

    def _published_order(
        self, latest: Version | None, schemas: Iterable[EpisodeSchema], rows: list[int]
    ) -> PublishedOrder:
        """A policy knows values only by their place, so their order stays until an edit of the profiles moves them."""
        with suppress(FileNotFoundError, StoreError):
            if order := latest and latest.settings.get("order"):
                own, joined = (
                    EpisodeSchema.from_json(order["layout"]),
                    EpisodeSchema.from_json(order.get("joined") or order["layout"]),
                )
                is_native = any(schema.features == own.features for schema in schemas)
                if is_native or set(order["profiles"]) & set(self._profiles(rows)):
                    return PublishedOrder(own, joined)
        return PublishedOrder()

    def _profiles(self, rows: list[int]) -> list[str]:
        """The names of the episodes' profiles, each with the hash of its settings."""
        versions = self.catalog.rows["converter_version"].gather(rows).unique()
        return sorted({version.partition("+")[2] for version in versions})

    def _manifest(self, table: pl.DataFrame, rows: list[int], members: list[Member], fps: float) -> pl.DataFrame:
        """Without the findings of the comparison, so that a version depends only on the episodes that it holds."""
        chosen = table if len(rows) == len(table) else table[rows]
        manifest = episode_table(chosen).with_columns(split=pl.Series([member.split for member in members]))
        if (manifest["fps"] == fps).all():
            return manifest
        steps = pl.Series([member.steps for member in members])
        return manifest.with_columns(steps=steps, fps=pl.lit(fps), duration_s=steps / fps)

    def _checks(
        self, views: RowViews, rows: list[int], shapings: list[tuple[Shaping, list[int]]]
    ) -> list[DatasetCheck]:
        groups = []
        for shaping, group in shapings:
            given, columns = summaries_of(self.catalog.rows, group), joined_columns(shaping.given, shaping.ordered)
            ordered = Summaries(*(array[:, columns] if array.ndim == 2 else array for array in given))
            groups.append((shaping.ordered, [views[row] for row in group], ordered))
        return check_dataset([views[row] for row in rows], groups, self._project.checks)

    def _formats(self, settings: Dataset) -> list[list[object]]:
        """What a version's key holds of its formats."""
        return [
            [name, self._project.formats[name].version(), options.model_dump(exclude_defaults=True)]
            for name, options in sorted(settings.formats.items())
        ]


def _thinning_rules(schema: EpisodeSchema, profile: Profile, kinds: Callable[[], Kinds]) -> Rules:
    return thinning_rules(schema, profile, kinds())


def _moved_groups(plan: DatasetPlan) -> dict[str, str] | None:
    """What the newest version noted of its groups, or None if it had another `valid`."""
    with suppress(FileNotFoundError, StoreError):
        if plan.latest and plan.latest.settings["settings"]["valid"] == plan.settings.model_dump(mode="json")["valid"]:
            return dict(plan.latest.settings.get("moved_groups", {}))
    return None


def published_key(version: Version) -> str | None:
    try:
        return str(version.settings["key"])
    except (FileNotFoundError, StoreError):
        return None
