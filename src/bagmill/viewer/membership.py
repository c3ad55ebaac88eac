"""Tells for each dataset whether it has an episode, on which side, and if not, why."""

import re
from contextlib import suppress
from typing import Any

import polars as pl

from bagmill.catalog.build import Catalog
from bagmill.catalog.query import collect, scan
from bagmill.errors import StoreError
from bagmill.project.load import Project
from bagmill.publish.outcomes import left_out
from bagmill.publish.plans import DatasetPlan
from bagmill.quality.flags import EXCLUDE
from bagmill.store.store import Store
from bagmill.store.versions import Version, latest_version

_COLUMNS = dict.fromkeys(("episode_id", "dataset", "side", "why"), pl.String)
_UNDECIDED = "Its capture is to be converted again, and the next run decides."


def planned_memberships(catalog: Catalog, plans: list[DatasetPlan]) -> pl.DataFrame:
    """What the next run would decide: a row for each dataset and episode, unless the dataset's `where` leaves it out.

    Each episode that was judged at all also has a row without a dataset.
    """
    ids = catalog.episodes["episode_id"]
    rows: list[tuple[str | None, ...]] = [(episode_id, None, None, None) for episode_id in ids]
    for plan in plans:
        members = plan.selection.members if plan.selection else ()
        rows += ((member.row["episode_id"], plan.name, member.split, None) for member in members)
        rows += (
            (left.episode_id, plan.name, None, f"Kept out: {left.reason}") for left in left_out(catalog.episodes, plan)
        )
        excluded = ids.gather([row for row, flags in plan.flagged.items() if EXCLUDE in flags])
        rows += ((episode_id, plan.name, None, "It has the label `exclude`.") for episode_id in excluded)
    return pl.DataFrame(rows, _COLUMNS, orient="row")


def memberships(
    project: Project, store: Store, row: dict[str, Any], planned: pl.DataFrame | None, states: dict[str, Any]
) -> list[dict[str, Any]]:
    """`planned` is None until the status is known, and `states` are the status's `dataset_states`."""
    own = [] if planned is None else planned.filter(episode_id=row["episode_id"]).to_dicts()
    plans, answers = {plan["dataset"]: plan for plan in own}, []
    for name, settings in project.settings.datasets.items():
        latest, state = latest_version(store, name), states.get(name)
        answer: dict[str, Any] = {"dataset": name, "version": latest and latest.number}
        answer["published"] = _side_in(latest, row)
        if state is None:
            answer |= {"is_known": False, "why": "Working out what the next run does…"}
        elif not plans:
            answer |= {"is_known": False, "why": _UNDECIDED}
        elif name in plans:
            answer |= {"is_known": True, "planned": plans[name]["side"], "why": plans[name]["why"]}
        elif row["status"] != "ok":
            answer |= {"is_known": True, "planned": None, "why": f"It is {row['status']}: {row['reason']}"}
        elif state["state"] == "failed" or not settings.where:
            answer |= {"is_known": False, "why": state["reason"] and f"The dataset has failed: {state['reason']}"}
        else:
            answer |= {
                "is_known": True,
                "planned": None,
                "where": settings.where,
                "values": _named(settings.where, row),
            }
        answers.append(answer)
    return answers


def _side_in(version: Version | None, row: dict[str, Any]) -> str | None:
    with suppress(StoreError):  # the page Datasets tells of a damaged version
        if version:
            rows = scan(version.manifest).filter(episode_id=row["episode_id"])
            return next(iter(collect(rows.select("split"), None)["split"]), None)
    return None


def _named(where: str, row: dict[str, Any]) -> dict[str, Any]:
    """The episode's values of the columns that a condition names."""
    words = re.findall(r'"([^"]+)"|(\w+)', re.sub(r"'[^']*'", "", where))
    return {name: row[name] for name in map("".join, words) if name in row}
