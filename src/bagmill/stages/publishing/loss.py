"""Tells when a dataset would shrink, or lose its commands, through no choice of the user's."""

import polars as pl

from bagmill.catalog.query import collect, scan
from bagmill.catalog.row_views import RowView, RowViews
from bagmill.converters import VERSIONS
from bagmill.errors import StoreError, listed
from bagmill.quality.flags import EXCLUDE
from bagmill.stages.rows import label_problem
from bagmill.stages.survey import Survey
from bagmill.store.versions import MANIFEST, Version, removal_note, removed_numbers

_UNCOMMANDED = "never_commanded"
_NOW_UNCOMMANDED = (
    "an action part is now never commanded, so `initial` would stand in for it. Check its topic and names"
)


def held_captures(version: Version) -> dict[str, bool]:
    """By ID, whether every action part of the capture was commanded."""
    commanded = ~pl.col("flags").list.contains(_UNCOMMANDED)
    return dict(collect(scan(version.path / MANIFEST).select("capture_id", commanded), None).rows())


def find_loss(survey: Survey, ledger: pl.DataFrame, dataset: str, latest: Version | None) -> str | None:
    number, removed = latest.number if latest else 0, max(removed_numbers(survey.store, dataset), default=0)
    try:
        if removed > number:
            held = removal_note(survey.store, dataset, removed).get("held", {})
        else:
            held = held_captures(latest) if latest else {}
    except StoreError:
        # With no record of what it held, any capture that once converted may have been in it.
        held = {name: False for name, each in survey.states.items() if each.capture.start_ns is not None}
    rejected, uncommanded = _unfit(ledger)
    lost = []
    for name, was_commanded in held.items():
        if state := survey.states.get(name := survey.current(name)):
            why = state.reason or label_problem(survey, state) or rejected.get(name)
            why = why or (_NOW_UNCOMMANDED if was_commanded and name in uncommanded else None)
            lost += [(state.title, why)] if why else []
    return _refusal(lost, number)


def newly_flagged(
    latest: Version | None,
    ledger: RowViews,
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
        title = _title(row := ledger[number])
        if EXCLUDE in reasons or row["episode_id"] not in held:
            continue
        capture_id, key, flags = held[row["episode_id"]]
        new = [each for each in reasons if each not in flags and each != "duplicate"]
        if new and capture_id == row["capture_id"] and not (same_checks and key == row["episode_key"]):
            lost.append((title, f"its new conversion has the flag {new[0]}, which `allow` would let in"))
        elif "duplicate" in reasons and twins[number] not in staying:
            twin = ledger[twins[number]]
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


def _unfit(ledger: pl.DataFrame) -> tuple[dict[str, str], set[str]]:
    """The captures with no usable piece, and why; and those with an action part that is never commanded."""
    firsts = ledger.lazy().filter(_piece=0)
    unusable = firsts.join(ledger.lazy().filter(status="ok"), on="capture_id", how="anti")
    reasons = unusable.select("capture_id", "reason").collect().rows()
    uncommanded = firsts.filter(pl.col("flags").list.contains(_UNCOMMANDED)).select("capture_id").collect()
    return {name: f"all its pieces are rejected: {why}" for name, why in reasons}, set(uncommanded.to_series())
