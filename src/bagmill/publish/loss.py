"""Tells when a dataset would shrink, or lose its commands, through no choice of the user's."""

from collections.abc import Iterable

import polars as pl

from bagmill.catalog.query import collect, scan
from bagmill.catalog.row_views import RowView, RowViews
from bagmill.catalog.rows import label_problem
from bagmill.converters import VERSIONS
from bagmill.errors import StoreError, listed
from bagmill.ingest.capture_index import CaptureIndex
from bagmill.quality.flags import EXCLUDE
from bagmill.store.versions import MANIFEST, Version, removal_note, removed_numbers

_UNCOMMANDED = "never_commanded"
_NOW_UNCOMMANDED = (
    "an action part is now never commanded, so `initial` would stand in for it. Check its topic and names"
)


def held_captures(version: Version) -> dict[str, bool]:
    """By ID, whether every action part of the capture was commanded."""
    commanded = ~pl.col("flags").list.contains(_UNCOMMANDED)
    return dict(collect(scan(version.path / MANIFEST).select("capture_id", commanded), None).rows())


def _last_held(index: CaptureIndex, dataset: str, latest: Version | None) -> dict[str, bool]:
    """The captures of the last version, even if `forget` has removed it."""
    if (removed := max(removed_numbers(index.store, dataset), default=0)) > (latest.number if latest else 0):
        return dict(removal_note(index.store, dataset, removed).get("held", {}))
    return held_captures(latest) if latest else {}


def held_rows(index: CaptureIndex, row_cache: pl.DataFrame, dataset: str, latest: Version | None) -> dict[int, bool]:
    """The ledger's rows that the last version had, each with whether that is known of the episode itself.

    Where a capture has been split anew, or the version is gone, it is known only of the capture.
    """
    try:
        captures = [index.current(name) for name in _last_held(index, dataset, latest)]
        ids = collect(scan(latest.path / MANIFEST).select("episode_id"), None)["episode_id"] if latest else None
    except StoreError:
        return {}
    rows = row_cache.select(
        "capture_id", is_known=pl.col("episode_id").is_in(pl.Series(ids, dtype=pl.String).implode())
    )
    is_theirs = pl.col("capture_id").is_in(pl.Series(captures, dtype=pl.String).implode())
    is_held = is_theirs & (pl.col("is_known") | ~pl.col("is_known").any().over("capture_id"))
    return dict(rows.with_row_index("row").filter(is_held).select("row", "is_known").rows())


def newly_unfit(
    latest: Version | None, row_cache: RowViews, held: dict[int, bool], unfit: dict[int, str], staying: Iterable[int]
) -> str | None:
    rows = [row for row in sorted(unfit) if row in held]
    remaining = {row_cache[row]["capture_id"] for row in staying} if not all(held[row] for row in rows) else set()
    lost = [
        (_title(row_cache[row]), unfit[row])
        for row in rows
        if held[row] or row_cache[row]["capture_id"] not in remaining
    ]
    return _refusal(lost, latest.number if latest else 0)


def find_loss(index: CaptureIndex, row_cache: pl.DataFrame, dataset: str, latest: Version | None) -> str | None:
    try:
        held = _last_held(index, dataset, latest)
    except StoreError:
        # With no record of what it held, any capture that once converted may have been in it.
        held = {name: False for name, each in index.states.items() if each.capture.start_ns is not None}
    rejected, uncommanded = _unfit(row_cache)
    lost = []
    for name, was_commanded in held.items():
        if state := index.states.get(name := index.current(name)):
            why = state.reason or label_problem(index, state) or rejected.get(name)
            why = why or (_NOW_UNCOMMANDED if was_commanded and name in uncommanded else None)
            lost += [(state.title, why)] if why else []
    return _refusal(lost, latest.number if latest else 0)


def newly_flagged(
    latest: Version | None,
    row_cache: RowViews,
    kept_out: dict[int, list[str]],
    twins: dict[int, int],
    staying: set[int],
) -> str | None:
    """A label, a threshold and `allow` are choices. A flag that a new conversion brings may be a typo in a `scale`."""
    if latest is None:
        return None
    try:
        rows = collect(scan(latest.path / MANIFEST).select("episode_id", "capture_id", "episode_key", "flags"), None)
        same_checks = latest.settings["converters"]["quality"] == VERSIONS["quality"]
    except (FileNotFoundError, StoreError):
        return None
    held, lost = {episode_id: rest for episode_id, *rest in rows.rows()}, []
    for number, reasons in kept_out.items():
        title = _title(row := row_cache[number])
        if EXCLUDE in reasons or row["episode_id"] not in held:
            continue
        capture_id, key, flags = held[row["episode_id"]]
        new = [each for each in reasons if each not in flags and each != "duplicate"]
        if new and capture_id == row["capture_id"] and not (same_checks and key == row["episode_key"]):
            lost.append((title, f"its new conversion has the flag {new[0]}, which `allow` would let in"))
        elif "duplicate" in reasons and twins[number] not in staying:
            twin = row_cache[twins[number]]
            if twin["arrival"] > row["arrival"] and twins[number] not in kept_out:
                lost.append((title, f"it is a duplicate of {_title(twin)}, which the `where` does not match"))
    return _refusal(lost, latest.number)


def _refusal(lost: list[tuple[str, str]], number: int) -> str | None:
    if not lost:
        return None
    return (
        f"it would lose {listed((title for title, _ in lost), 5)}. For {lost[0][0]}: {lost[0][1].rstrip('.')}. "
        f"It {f'stays at v{number}' if number else 'waits'} until that is mended, "
        "or `bagmill run --accept-loss` is given."
    )


def _title(row: RowView) -> str:
    return f"{row['robot']}/{row['capture_name']}"


def _unfit(row_cache: pl.DataFrame) -> tuple[dict[str, str], set[str]]:
    """The captures with no usable piece, and why; and those with an action part that is never commanded."""
    firsts = row_cache.lazy().filter(_piece=0)
    unusable = firsts.join(row_cache.lazy().filter(status="ok"), on="capture_id", how="anti")
    reasons = unusable.select("capture_id", "reason").collect().rows()
    uncommanded = firsts.filter(pl.col("flags").list.contains(_UNCOMMANDED)).select("capture_id").collect()
    return {name: f"all its pieces are rejected: {why}" for name, why in reasons}, set(uncommanded.to_series())
