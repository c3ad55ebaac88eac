"""Tells when a dataset would shrink, or lose its commands, through no choice of the user's."""

from collections.abc import Iterable

import polars as pl

from bagmill.align.cutting import CUT_AWAY
from bagmill.catalog.build import Catalog
from bagmill.catalog.query import collect, scan
from bagmill.catalog.row_views import RowView, RowViews
from bagmill.errors import StoreError, listed
from bagmill.publish.choosing import Omission
from bagmill.quality.flags import EXCLUDE
from bagmill.quality.registry import built_in_versions
from bagmill.store.store import Store
from bagmill.store.versions import MANIFEST, Version, removal_note, removed_numbers

_MADE_BY = ("converter_version", "calibration_sha256")
_HELD = ("episode_id", "capture_id", "flags", *_MADE_BY)
_UNCOMMANDED = "never_commanded"
_NOW_UNCOMMANDED = (
    "an action part is now never commanded, so `initial` would stand in for it. Check its topic and names"
)


def held_captures(version: Version) -> dict[str, bool]:
    """By ID, whether every action part of the capture was commanded."""
    commanded = ~pl.col("flags").list.contains(_UNCOMMANDED)
    return dict(collect(scan(version.path / MANIFEST).select("capture_id", commanded), None).rows())


def last_held(store: Store, dataset: str, latest: Version | None) -> dict[str, bool]:
    """The captures of the last version, even if `forget` has removed it."""
    if (removed := max(removed_numbers(store, dataset), default=0)) > (latest.number if latest else 0):
        return dict(removal_note(store, dataset, removed).get("held", {}))
    return held_captures(latest) if latest else {}


def published_rows(catalog: Catalog, dataset: str, latest: Version | None) -> dict[int, bool]:
    """The catalog's rows that the last version had, True if matched by episode ID and False if by capture.

    Where a capture has been split anew, or the version is gone, only the capture can be matched.
    """
    try:
        captures = list(map(catalog.index.current, last_held(catalog.index.store, dataset, latest)))
        ids = collect(scan(latest.path / MANIFEST).select("episode_id"), None)["episode_id"] if latest else None
    except StoreError:
        return {}
    is_known = pl.col("episode_id").is_in(pl.Series(ids, dtype=pl.String).implode())
    of_held_capture = pl.col("capture_id").is_in(pl.Series(captures, dtype=pl.String).implode())
    is_held = of_held_capture & (pl.col("is_known") | ~pl.col("is_known").any().over("capture_id"))
    rows = catalog.rows.select("capture_id", is_known=is_known).with_row_index("row")
    return dict(rows.filter(is_held).select("row", "is_known").rows())


def lost_to_fitting(
    latest: Version | None, rows: RowViews, held: dict[int, bool], unfit: dict[int, Omission], staying: Iterable[int]
) -> str | None:
    """Published episodes that no longer fit the others or a format."""
    leaving = [row for row in sorted(unfit) if row in held]
    remaining = {rows[row]["capture_id"] for row in staying} if not all(held[row] for row in leaving) else set()
    lost = [row for row in leaving if held[row] or rows[row]["capture_id"] not in remaining]
    return _why_held_back([(_title(rows[row]), unfit[row].reason) for row in lost], latest)


def lost_to_failures(catalog: Catalog, dataset: str, latest: Version | None) -> str | None:
    """Published captures that no longer convert, or no longer give a usable episode."""
    index = catalog.index
    try:
        held = last_held(index.store, dataset, latest)
    except StoreError:
        # With no record of what it held, any capture that once converted may have been in it.
        held = {name: False for name, state in catalog.states.items() if state.capture.start_ns is not None}
    rejected, uncommanded = _unusable_captures(catalog.rows)
    lost = []
    for name, was_commanded in held.items():
        if state := catalog.states.get(name := index.current(name)):
            why = state.reason or index.given.problem(name) or rejected.get(name)
            why = why or (_NOW_UNCOMMANDED if was_commanded and name in uncommanded else None)
            lost += [(state.title, why)] if why else []
    return _why_held_back(lost, latest)


def lost_to_flags(
    latest: Version | None,
    rows: RowViews,
    kept_out: dict[int, list[str]],
    twins: dict[int, int],
    staying: set[int],
) -> str | None:
    """Published episodes that a new conversion flags, as a typo in `scale` may.

    Labels, cuts and thresholds are choices.
    """
    if latest is None:
        return None
    try:
        was = collect(scan(latest.path / MANIFEST).select(*_HELD), None)
        same_checks = built_in_versions().items() <= latest.settings["converters"].items()
    except (FileNotFoundError, StoreError):
        return None
    held, lost = {episode_id: rest for episode_id, *rest in was.rows()}, []
    for number, reasons in kept_out.items():
        title = _title(row := rows[number])
        if EXCLUDE in reasons or row["episode_id"] not in held:
            continue
        capture_id, flags, *made_by = held[row["episode_id"]]
        is_choice = same_checks and made_by == [row[name] for name in _MADE_BY]
        new = [flag for flag in reasons if flag not in flags and flag != "duplicate"]
        if new and capture_id == row["capture_id"] and not is_choice:
            lost.append((title, f"its new conversion has the flag {new[0]}, which `allow` would let in"))
        elif "duplicate" in reasons and twins[number] not in staying:
            twin = rows[twins[number]]
            if twin["arrival"] > row["arrival"] and twins[number] not in kept_out:
                lost.append((title, f"it is a duplicate of {_title(twin)}, which the `where` does not match"))
    return _why_held_back(lost, latest)


def _why_held_back(lost: list[tuple[str, str]], latest: Version | None) -> str | None:
    if not lost:
        return None
    return (
        f"it would lose {listed((title for title, _ in lost), 5)}. For {lost[0][0]}: {lost[0][1].rstrip('.')}. "
        f"It {f'stays at v{latest.number}' if latest else 'waits'} until that is mended, "
        "or `bagmill run --accept-loss` is given."
    )


def _title(row: RowView) -> str:
    return f"{row['robot']}/{row['capture_name']}"


def _unusable_captures(rows: pl.DataFrame) -> tuple[dict[str, str], set[str]]:
    """The captures with no usable piece, and why; and those with an action part that is never commanded."""
    firsts = rows.lazy().filter(_piece=0)
    is_chosen = pl.col("reason").str.starts_with(CUT_AWAY)
    unusable = firsts.join(rows.lazy().filter((pl.col("status") == "ok") | is_chosen), on="capture_id", how="anti")
    reasons = unusable.select("capture_id", "reason").collect().rows()
    uncommanded = firsts.filter(pl.col("flags").list.contains(_UNCOMMANDED)).select("capture_id").collect()
    return {name: f"all its pieces are rejected: {why}" for name, why in reasons}, set(uncommanded.to_series())
