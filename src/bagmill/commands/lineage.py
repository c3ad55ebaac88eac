"""`bagmill lineage`: what made a thing, and what it went into."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from bagmill.catalog.query import collect, plain_rows, scan
from bagmill.catalog.tables import CAPTURES_FILE, EPISODES_FILE
from bagmill.commands.removed_versions import numbered
from bagmill.errors import BagmillError, StoreError, did_you_mean, listed
from bagmill.formats.names import DESCRIPTION_FILE
from bagmill.formats.registry import BUILT_IN_FORMATS
from bagmill.model.labels import STANDARD_LABELS
from bagmill.readers.names import folded
from bagmill.store import versions
from bagmill.store.store import Store

Lineage = dict[str, Any]

_MADE_BY = (
    "robot",
    "capture_name",
    "capture_id",
    "capture_sha256",
    "calibration_id",
    "calibration_sha256",
    "converter_version",
)
_BRIEF = ("episode_id", "episode_key", *_MADE_BY, "task", "success", "steps")
# Where each format keeps its description, from any folder of a version.
_DESCRIPTIONS = dict.fromkeys(
    above + format.description_folder + DESCRIPTION_FILE
    for above in ("", "*/", f"{versions.HELD_OUT}/*/")
    for format in BUILT_IN_FORMATS.values()
)


def trace_copy(path: Path) -> Lineage | None:
    """Trace an exported set from what it carries itself, with no project. None if the path is no such set."""
    if path.is_file() and path.suffix in (".hdf5", ".h5"):
        return _trace_hdf5(path)
    file = (
        next((match for pattern in _DESCRIPTIONS for match in sorted(path.glob(pattern))), None)
        if path.is_dir()
        else None
    )
    if file is None:
        return None
    try:
        described = json.loads(file.read_bytes())
        if (held_out := path / versions.HELD_OUT / file.relative_to(path)).exists():
            described = _both_sides(described, json.loads((file := held_out).read_bytes()))
        return _set(described, path)
    except (ValueError, KeyError, TypeError) as error:
        raise BagmillError(f"{file} is damaged. Copy the dataset again.") from error


def _both_sides(training: dict[str, Any], held_out: dict[str, Any]) -> dict[str, Any]:
    if training["dataset_key"] != held_out["dataset_key"]:
        raise ValueError("it is of another version")
    rows = {
        row: episode
        for side in (training, held_out)
        for row, episode in zip(side["manifest_rows"], side["episodes"], strict=True)
    }
    return training | {"side": None, "episodes": [rows[row] for row in sorted(rows)]}


def _trace_hdf5(path: Path) -> Lineage:
    import h5py

    def facts(group: h5py.Group) -> dict[str, Any]:
        found = {name: group.attrs.get(name) for name in _BRIEF}
        return {name: value.tolist() if hasattr(value, "tolist") else value for name, value in found.items()}

    with h5py.File(path, locking=False) as file:
        if "episode_key" in file.attrs:
            return {"kind": "episode", "path": str(path), **facts(file)}
        if "dataset_key" not in file.attrs:
            raise BagmillError(f"{path} carries no lineage, so bagmill did not write it.")
        # robomimic has data/demo_N, and ManiSkill has traj_N.
        episodes = file.get("data", file)
        names = sorted(episodes, key=lambda name: (len(name), name))
        return _set(dict(file.attrs, episodes=[facts(episodes[name]) for name in names]), path)


def _set(described: dict[str, Any], path: Path) -> Lineage:
    about = {"kind": "dataset", "dataset": described["dataset"], "key": described["dataset_key"], "path": str(path)}
    about |= {"plugins": described["plugins"]} if "plugins" in described else {}
    about |= {"side": described["side"]} if described.get("side") else {}
    return about | {"format_version": described["format_version"]} | _made_from(described["episodes"])


def _made_from(rows: list[dict[str, Any]]) -> Lineage:
    return {
        "calibrations": sorted({row["calibration_id"] for row in rows if row["calibration_id"]}),
        "converter_versions": sorted({row["converter_version"] for row in rows}),
        "episodes": [{name: row[name] for name in _BRIEF} for row in rows],
    }


class Tracer:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._versions = [
            version for name in versions.dataset_names(store) for version in versions.known_versions(store, name)
        ]

    def trace(self, text: str) -> Lineage:
        """`calibration:NAME` picks the calibration where something else has its name."""
        if version := versions.find_version(self._store, text, or_removed=True):
            return self._dataset(version)
        if found := self._episode(text) or self._capture(text) or self._calibration(text.removeprefix("calibration:")):
            return found
        known = [
            *versions.dataset_names(self._store),
            *self._rows(CAPTURES_FILE)["calibration_id"].drop_nulls().unique(),
        ]
        raise BagmillError(
            f"No dataset, episode, capture or calibration is called {text!r}.{did_you_mean(text, known)} "
            "`bagmill episodes` lists the IDs."
        )

    def version_with_key(self, key: str) -> str | None:
        present_first = sorted(self._versions, key=lambda version: version.is_removed)
        return next((str(version) for version in present_first if version.settings["key"] == key), None)

    def published_in(self, episode_id: str) -> list[Lineage]:
        """The versions that hold the episode, and that the store still has."""
        return [version for version in self._went_into(pl.col("episode_id") == episode_id) if version["path"]]

    def _rows(self, file: str, *tests: pl.Expr) -> pl.DataFrame:
        return collect(scan(self._store.catalog / file).filter(*tests or [pl.lit(True)]), None)

    def _published(self, test: pl.Expr) -> Iterator[tuple[versions.Version, list[dict[str, Any]]]]:
        for version in self._versions:
            try:
                manifest = numbered(scan(version.manifest))
                rows = collect(manifest.filter(test).select("_row", "split", "_on_side", *_BRIEF), None)
            except (FileNotFoundError, StoreError):
                continue  # `verify` tells of it
            if len(rows):
                yield version, rows.to_dicts()

    def _went_into(self, test: pl.Expr) -> list[Lineage]:
        """A version keeps the conversion that it was published with, which may not be today's."""
        return [
            {"dataset": version.dataset, "version": version.number, **self._place(version)}
            | _made_from(rows)
            | {"episodes": [row["episode_id"] for row in rows], "indices": [row["_row"] for row in rows]}
            # A format that keeps the sides in two folders numbers each from zero.
            | ({"on_side": [(row["split"], row["_on_side"]) for row in rows]} if version.has_held_out_folder else {})
            for version, rows in self._published(test)
        ]

    def _dataset(self, version: versions.Version) -> Lineage:
        rows = collect(scan(version.manifest).select(_BRIEF), None).to_dicts()
        about = {
            name: version.settings[name]
            for name in ("dataset", "version", "key", "published_at", "settings", "converters", "libraries")
        }
        about["plugins"] = list(version.settings.get("plugins", {}).values())
        about |= {"forgotten_episodes": count} if (count := version.settings.get("forgotten_episodes")) else {}
        return {"kind": "dataset", **about, **self._place(version), "checks": version.checks(), **_made_from(rows)}

    def _place(self, version: versions.Version) -> Lineage:
        if not version.is_removed:
            return {"path": str(version.path)}
        return {"path": None, "removed_at": versions.removal_note(self._store, version.dataset, version.number)["at"]}

    def _episode(self, text: str) -> Lineage | None:
        test = (pl.col("episode_id") == text) | (pl.col("episode_key") == text)
        if rows := plain_rows(self._rows(EPISODES_FILE, test)):
            shown = (
                *_BRIEF,
                "profile",
                "plugins",
                "camera_ids",
                *STANDARD_LABELS,
                "labels",
                "span_labels",
                "recorded_at",
                "status",
                "partial",
                "reason",
                "flags",
                "findings",
                "calibration",
                "sources",
            )
            about = {"current": True} | {name: rows[0].get(name) for name in shown}
        elif published := list(self._published(test)):
            about = {"current": False} | {name: published[-1][1][0][name] for name in _BRIEF}
        else:
            return None
        return {"kind": "episode", **about, **self._kept(about), "datasets": self._went_into(test)}

    def _capture(self, text: str) -> Lineage | None:
        name, title = pl.col("capture_name"), pl.concat_str("robot", "capture_name", separator="/")
        tests = [(pl.col("capture_id") == text) | (name == text) | (title == text), name.str.ends_with(f"/{text}")]
        tests += [pl.col("capture_sha256").str.starts_with(text)] if len(text) >= 6 else []
        tests += [
            pl.any_horizontal(
                column.str.normalize("NFD").str.to_lowercase() == folded(text) for column in (name, title)
            )
        ]
        rows = next((found for test in tests if (found := plain_rows(self._rows(CAPTURES_FILE, test)))), [])
        rows = [row for row in rows if row["status"] != "superseded"] or rows
        if len(rows) > 1:
            choices = listed(f"{row['capture_id']} ({row['robot']}/{row['capture_name']})" for row in rows)
            raise BagmillError(f"{text!r} could be any of {choices}. Give its ID.")
        if not rows:
            return None
        test = pl.col("capture_id").eq_missing(rows[0]["capture_id"])
        episodes = self._rows(EPISODES_FILE, test).select("episode_id", "status", "task", "success", "steps", "reason")
        return {
            "kind": "capture",
            **rows[0],
            **self._kept(rows[0]),
            "episodes": episodes.to_dicts(),
            "datasets": self._went_into(test),
        }

    def _calibration(self, text: str) -> Lineage | None:
        test = pl.col("calibration_id") == text
        captures, datasets = self._rows(CAPTURES_FILE, test), self._went_into(test)
        if captures.is_empty() and not datasets:
            return None
        hashes = captures["calibration_sha256"].drop_nulls().unique().sort()
        return {
            "kind": "calibration",
            "calibration_id": text,
            "files": [str(self._calibration_file(sha256)) for sha256 in hashes],
            "captures": captures.select("capture_id", "robot", "capture_name", "status").to_dicts(),
            "episodes": self._rows(EPISODES_FILE, test).select(_BRIEF).to_dicts(),
            "datasets": datasets,
        }

    def _kept(self, row: dict[str, Any]) -> Lineage:
        archive = next(self._store.raw.glob(f"*/{row['capture_id']}"), None)
        calibration = self._calibration_file(row["calibration_sha256"]) if row["calibration_sha256"] else None
        return {"archive": archive and str(archive), "calibration_file": calibration and str(calibration)}

    def _calibration_file(self, sha256: str) -> Path:
        folder = self._store.records / "calibrations"
        return next(folder.glob(f"{sha256}*"), folder / sha256)
