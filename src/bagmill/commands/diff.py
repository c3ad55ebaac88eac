"""`bagmill diff`: what changed between two versions of a dataset, and why."""

import json
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from bagmill.catalog.query import collect, plain_rows, scan
from bagmill.catalog.tables import CAPTURES_FILE, EPISODES_FILE, Row
from bagmill.errors import StoreError
from bagmill.ingest.labels.precedence import shown_labels
from bagmill.model.labels import STANDARD_LABELS
from bagmill.quality.registry import Checks
from bagmill.store.store import Store
from bagmill.store.versions import MANIFEST, Version

_FACTS = ("robot", "camera_ids", "steps", "partial", "flags", "split")
_COMPARED = [
    *("episode_id", "capture_id", "capture_name", "arrival", "calibration_id", "calibration_sha256"),
    *("converter_version", *STANDARD_LABELS, "labels", *_FACTS),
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

    def reasons(self, kind: str) -> Counter[str]:
        return Counter(why for change in getattr(self, kind) for why in change.why)


def diff_versions(store: Store, old: Version, new: Version) -> Difference:
    difference = compare(old, _manifest(new), new.settings, store)
    difference.new = str(new)
    return difference


class _Present:
    """Today's catalog, which may still know what became of an episode that a version lacks."""

    def __init__(self, store: Store, gone: pl.DataFrame) -> None:
        def rows(file: str, column: str) -> dict[str, Row]:
            theirs = scan(store.catalog / file).filter(pl.col(column).is_in(gone[column].implode()))
            return {row[column]: row for row in plain_rows(collect(theirs.drop("sources", strict=False), None))}

        try:
            self.episodes, self.captures = rows(EPISODES_FILE, "episode_id"), rows(CAPTURES_FILE, "capture_id")
        except StoreError:
            self.episodes, self.captures = {}, {}

    def why_gone(self, row: Row, kept_out: Collection[str]) -> list[str]:
        if now := self.episodes.get(row["episode_id"]):
            found = [f"it is rejected: {now['reason']}"] if now["status"] != "ok" else list(_label_changes(row, now))
            found += [f"it has the flag {flag}" for flag in now["flags"] if flag in kept_out]
            return [f"in today's catalog, {reason}" for reason in found]
        capture = self.captures.get(row["capture_id"])
        return (
            [f"in today's catalog, its capture is {capture['status']}: {capture['reason']}"]
            if capture and capture["reason"]
            else []
        )


def compare(old: Version, manifest: pl.DataFrame, settings: dict[str, Any], store: Store | None = None) -> Difference:
    """With `store`, its catalog is asked why an episode went."""
    was, now = _manifest(old).select(_COMPARED), manifest.select(_COMPARED)
    # Only the captures with a row that differs are looked at one by one.
    differing = pl.concat([was, now]).filter(pl.struct(pl.all()).is_unique())["capture_id"].implode()
    before, after = (
        {row["episode_id"]: row for row in plain_rows(table.filter(pl.col("capture_id").is_in(differing)))}
        for table in (was, now)
    )
    present = store and _Present(store, was.join(now, "episode_id", "anti"))
    difference = Difference(str(old), settings=list(_setting_changes(old.settings, settings)))
    difference.unchanged = len(now) - len(after)
    new_where = old.settings["settings"]["where"] != settings["settings"]["where"]
    kept_out = settings.get("kept_out_flags") or Checks().kept_out
    last_arrival = max(was["arrival"])
    old_captures, new_captures = ({row["capture_id"]: row for row in rows.values()} for rows in (before, after))
    for episode_id, row in after.items():
        if episode_id in before:
            why = list(_changes(before[episode_id], row))
            difference.changed += [_change(row, why)] if why else []
            difference.unchanged += not why
        elif row["arrival"] > last_arrival:
            difference.added.append(_change(row, ["its capture is new" + ", or matches the new `where`" * new_where]))
        else:
            difference.added.append(
                _change(row, _resplit(old_captures.get(row["capture_id"]), row) or [_matches(new_where, "now matches")])
            )
    for row in (row for episode_id, row in before.items() if episode_id not in after):
        why = _resplit(row, new_captures.get(row["capture_id"])) or (present.why_gone(row, kept_out) if present else [])
        difference.removed.append(
            _change(row, why if why and not new_where else [_matches(new_where, "no longer matches"), *why])
        )
    return difference


def _manifest(version: Version) -> pl.DataFrame:
    return collect(scan(version.path / MANIFEST), None)


def _change(row: Row, why: list[str]) -> Change:
    return Change(row["episode_id"], f"{row['robot']}/{row['capture_name']}", why)


def _matches(new_where: bool, verb: str) -> str:
    return (
        f"it {verb}: `where` changed"
        if new_where
        else f"it {verb}: its labels, its flags, `allow` or its capture's conversion changed"
    )


def _resplit(old: Row | None, new: Row | None) -> list[str]:
    return [f"its capture was split anew: {why}" for why in _conversion_changes(old, new)] if old and new else []


def _arrow(name: str, old: Any, new: Any) -> str:
    return f"{name}: {json.dumps(old, ensure_ascii=False)} → {json.dumps(new, ensure_ascii=False)}"


def _conversion_changes(old: Row, new: Row) -> Iterator[str]:
    if old["capture_id"] != new["capture_id"]:
        yield "a longer or corrected capture superseded its own"
    if old["calibration_id"] == new["calibration_id"] and old["calibration_sha256"] != new["calibration_sha256"]:
        yield f"the calibration {new['calibration_id']} was edited"
    yield from (
        _arrow(name, old[name], new[name]) for name in ("calibration_id", "converter_version") if old[name] != new[name]
    )


def _label_changes(old: Row, new: Row) -> Iterator[str]:
    was, now = (shown_labels({name: row[name] for name in STANDARD_LABELS} | row["labels"]) for row in (old, new))
    yield from (_arrow(name, was.get(name), now.get(name)) for name in {**was, **now} if was.get(name) != now.get(name))


def _changes(old: Row, new: Row) -> Iterator[str]:
    yield from _conversion_changes(old, new)
    yield from _label_changes(old, new)
    yield from (_arrow(name, old[name], new[name]) for name in _FACTS if old[name] != new[name])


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
        return dict(flat(own | shared | {name: settings.get(name) for name in ("checks", "converters", "plugins")}, ""))

    was, now = values(old), values(new)
    yield from (
        _arrow(name, was.get(name), now.get(name))
        for name in {**was, **now}
        if (was.get(name) or None) != (now.get(name) or None)
    )
