"""`bagmill diff`: what changed between two versions of a dataset, and why."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from bagmill.catalog.query import collect, plain_rows, scan
from bagmill.catalog.tables import Row
from bagmill.commands.diff_reasons import Reasons, arrow, first_capture_id, label_changes
from bagmill.commands.span_changes import opening_cut, span_changes
from bagmill.model.labels import STANDARD_LABELS
from bagmill.store.store import Store
from bagmill.store.versions import Version

_FACTS = ("robot", "camera_ids", "steps", "partial", "flags", "split")
_COMPARED = [
    *("episode_id", "capture_id", "capture_name", "arrival", "calibration_id", "calibration_sha256"),
    *("converter_version", *STANDARD_LABELS, "labels", "span_labels", "log_start_ns", *_FACTS),
]


@dataclass(frozen=True)
class Change:
    episode_id: str
    capture: str
    why: list[str]


@dataclass
class Difference:
    old: str
    new: str = "now"
    settings: list[str] = field(default_factory=list)
    added: list[Change] = field(default_factory=list)
    removed: list[Change] = field(default_factory=list)
    changed: list[Change] = field(default_factory=list)
    unchanged: int = 0

    def summary(self) -> str:
        counts = [
            f"{len(getattr(self, kind))} {kind}" for kind in ("added", "removed", "changed") if getattr(self, kind)
        ]
        return (
            "; ".join([*([f"episodes: {', '.join(counts)}"] if counts else []), *self.settings[:3]]) or "no difference"
        )

    def by_reason(self, kind: str) -> dict[str, list[Change]]:
        """The episodes that were `added`, `removed` or `changed`, each once, with the largest group first."""
        groups = defaultdict(list)
        for change in getattr(self, kind):
            groups["; ".join(change.why)].append(change)
        return dict(sorted(groups.items(), key=lambda group: -len(group[1])))


def diff_versions(store: Store, old: Version, new: Version) -> Difference:
    was, now = _manifest(old), _manifest(new)
    difference = _compare(old, was, now, new.settings)
    gone, come = (
        one.join(other, "episode_id", "anti", maintain_order="left") for one, other in ((was, now), (now, was))
    )
    reasons = Reasons(store, old, new, gone, come)
    # Where a capture was split anew, any of its episodes on the other side shows how its conversion changed.
    old_forms, new_forms = _by_capture(was, come), _by_capture(now, gone)
    difference.new = str(new)
    for row in _rows(gone):
        forms = new_forms[first_capture_id(row)]
        why = reasons.removed(row, _resplit(row, next(iter(forms), None)))
        cut = opening_cut(row, forms)
        difference.removed.append(_change(row, [f"the {cut} that began it was taken back"] if cut else why))
    for row in _rows(come):
        forms = old_forms[first_capture_id(row)]
        why, cut = reasons.added(row, _resplit(next(iter(forms), None), row)), opening_cut(row, forms)
        difference.added.append(_change(row, [f"a {cut} parted it from the episode before it"] if cut else why))
    return difference


def compare(old: Version, manifest: pl.DataFrame, settings: dict[str, Any]) -> Difference:
    """Compare a version with one that is only planned. It gives no reasons for the episodes that come or go."""
    was = _manifest(old)
    difference = _compare(old, was, manifest, settings)
    for changes, one, other in (difference.removed, was, manifest), (difference.added, manifest, was):
        rows = one.select("episode_id", "robot", "capture_name").join(other["episode_id",], "episode_id", "anti")
        changes += (_change(row, []) for row in rows.iter_rows(named=True))
    return difference


def episode_changes(old: Row, new: Row) -> list[str]:
    """How two rows of one episode differ."""
    facts = (arrow(name, old[name], new[name]) for name in _FACTS if name in new and old[name] != new[name])
    return [*_conversion_changes(old, new), *label_changes(old, new), *span_changes(old, new), *facts]


def _compare(old: Version, was: pl.DataFrame, now: pl.DataFrame, settings: dict[str, Any]) -> Difference:
    """The settings, and the episodes that both manifests have."""
    was, now = (
        one.select(_COMPARED).filter(pl.col("episode_id").is_in(other["episode_id"].implode()))
        for one, other in ((was, now), (now, was))
    )
    # Only the rows that differ are looked at one by one.
    differs = pl.col("episode_id").is_in(
        pl.concat([was, now]).filter(pl.struct(pl.all()).is_unique())["episode_id"].implode()
    )
    before = {row["episode_id"]: row for row in plain_rows(was.filter(differs))}
    changed = [
        _change(row, why)
        for row in plain_rows(now.filter(differs))
        if (why := episode_changes(before[row["episode_id"]], row))
    ]
    setting_changes = list(_setting_changes(old.settings, settings))
    return Difference(str(old), settings=setting_changes, changed=changed, unchanged=len(now) - len(changed))


def _manifest(version: Version) -> pl.DataFrame:
    manifest = collect(scan(version.manifest), None)
    return manifest if "span_labels" in manifest else manifest.with_columns(span_labels=pl.lit("[]"))  # of format 1


def _rows(manifest: pl.DataFrame) -> list[Row]:
    return plain_rows(manifest.select(*_COMPARED, "log_end_ns", "holds_end"))


def _by_capture(manifest: pl.DataFrame, wanted: pl.DataFrame) -> dict[str, list[Row]]:
    """The manifest's rows for each capture that `wanted` has an episode of, by the ID of its first form."""
    first_id = pl.col("episode_id").str.split("-").list.first()
    rows = manifest.filter(first_id.is_in(wanted.select(first_id).to_series().implode()))
    by_capture = defaultdict(list)
    for row in _rows(rows):
        by_capture[first_capture_id(row)].append(row)
    return by_capture


def _change(row: Row, why: list[str]) -> Change:
    return Change(row["episode_id"], f"{row['robot']}/{row['capture_name']}", why)


def _resplit(old: Row | None, new: Row | None) -> list[str]:
    causes = list(_conversion_changes(old, new)) if old and new else []
    return [f"its capture was split anew: {'; '.join(causes)}"] if causes else []


def _conversion_changes(old: Row, new: Row) -> Iterator[str]:
    if old["capture_id"] != new["capture_id"]:
        yield "a longer or corrected capture superseded its own"
    if old["calibration_id"] == new["calibration_id"] and old["calibration_sha256"] != new["calibration_sha256"]:
        yield f"the calibration {new['calibration_id']} was edited"
    yield from (
        arrow(name, old[name], new[name]) for name in ("calibration_id", "converter_version") if old[name] != new[name]
    )


def _setting_changes(old: dict[str, Any], new: dict[str, Any]) -> Iterator[str]:
    def flat(value: Any, path: str) -> Iterator[tuple[str, Any]]:
        if isinstance(value, dict) and value:
            for key, inner in value.items():
                yield from flat(inner, f"{path}.{key}".lstrip("."))
        else:
            yield path, value

    def values(settings: dict[str, Any]) -> dict[str, Any]:
        # A profile or calibration that only one of them has shows in its episodes.
        shared = {
            kind: {name: value for name, value in settings[kind].items() if name in old[kind] and name in new[kind]}
            for kind in ("profiles", "calibrations")
        }
        formats = settings["settings"]["formats"]
        own = settings["settings"] | {"formats": sorted(formats), "options": formats}
        own["labels"] = "all" if own.get("labels") is None else own["labels"] or "none"
        return dict(flat(own | shared | {name: settings.get(name) for name in ("checks", "converters", "plugins")}, ""))

    was, now = values(old), values(new)
    yield from (
        arrow(name, was.get(name), now.get(name))
        for name in {**was, **now}
        if (was.get(name) or None) != (now.get(name) or None)
    )
