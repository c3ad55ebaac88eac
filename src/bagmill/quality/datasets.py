"""Checks on a dataset as a whole. They advise, and hold nothing back."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

import numpy as np

from bagmill.errors import listed
from bagmill.model.episode import EpisodeSchema
from bagmill.quality.measurements import Summaries
from bagmill.quality.registry import Checks

Rows = Sequence[Mapping[str, Any]]

CHECKS = {
    "dimensions_vary": "No value of the state or action is too constant to normalise.",
    "one_calibration": "Each robot's episodes have one calibration, and either all robots have one or none.",
    "same_units": "Each part has values of a like size in all episodes.",
    "labels_present": "Every episode has a task or an instruction, and a known success.",
    "tasks_balanced": "No task has many times the episodes of another.",
    "success_balanced": "No task consists mostly of failures.",
}


class DatasetCheck(TypedDict):
    check: str
    passed: bool
    detail: str  # holds no label's text, since `forget` could not erase it from Dagster's history


def check_dataset(
    rows: Rows, parts: Sequence[tuple[EpisodeSchema, Rows, Summaries]], checks: Checks
) -> list[DatasetCheck]:
    """Run every check. `parts` has the same rows by their schema, which may differ in what the dataset leaves out."""
    values = _Values(parts)
    problems = (
        values.constant(checks.thresholds["least_deviation"]),
        _calibrations(rows),
        values.units(checks.thresholds["unit_ratio"]),
        _labels(rows),
        _tasks(rows, checks.thresholds["task_ratio"]),
        _success(rows, checks.thresholds["success_share"]),
    )
    return [
        {"check": name, "passed": not problem, "detail": problem or passing}
        for (name, passing), problem in zip(CHECKS.items(), problems, strict=True)
    ]


class _Values:
    def __init__(self, parts: Sequence[tuple[EpisodeSchema, Rows, Summaries]]) -> None:
        by_part = defaultdict(list)
        self._moves = defaultdict[tuple[str, str], list[tuple[float, float]]](
            list
        )  # each schema's usual size and range
        for schema, rows, summaries in parts:
            first, steps = 0, np.array([row["steps"] for row in rows], float)[:, None]
            for feature in (*schema.group("state"), *schema.group("action")):
                columns = [statistic[:, first : first + len(feature.names)] for statistic in summaries[2:]]
                by_part[feature.signal, feature.names].append([np.broadcast_to(steps, columns[0].shape), *columns])
                first += len(feature.names)
                *_, lows, highs = columns
                usual = np.median([np.maximum(abs(lows), abs(highs)), highs - lows], axis=1)
                for name, (size, extent) in zip(feature.names, usual.T.tolist(), strict=True):
                    # A value that rests shows nothing of its unit.
                    self._moves[feature.group, name] += [(size, extent)] if extent > 0.01 else []
        self._parts = {key: np.concatenate(arrays, axis=1) for key, arrays in by_part.items() if key[1]}

    def constant(self, least: float) -> str | None:
        flat = []
        for (signal, names), (steps, means, deviations, *_) in self._parts.items():
            apart = means - np.average(means, axis=0, weights=steps)
            pooled = np.sqrt(np.average(deviations**2 + apart**2, axis=0, weights=steps))
            flat += [f"{signal}.{name}" for name, deviation in zip(names, pooled, strict=True) if deviation < least]
        remedy = "Normalising would blow up their noise: leave them out with `names`, or give the trainer a floor."
        return f"The standard deviation is under {least:g} for {listed(flat, 12)}. {remedy}" if flat else None

    def units(self, ratio: float) -> str | None:
        for (signal, _), (*_, lows, highs) in self._parts.items():
            sizes = np.maximum(abs(lows), abs(highs)).max(axis=1)
            # A part that rests near zero shows nothing of its unit.
            sizes = np.sort(sizes[(highs - lows).max(axis=1) > np.maximum(0.01, 0.02 * sizes)])
            if len(sizes) > 1 and (leaps := sizes[1:] / sizes[:-1]).max() > ratio:
                small = int(leaps.argmax()) + 1
                return (
                    f"{signal} stays within {sizes[small - 1]:.3g} in {small} episodes, but reaches {sizes[small]:.3g} "
                    f"or more in {len(sizes) - small}. If their units differ, give a profile a `scale`."
                )
        return self._joined_units(ratio)

    def _joined_units(self, ratio: float) -> str | None:
        """Of each value by itself, in whichever part it stands, since `pad` joins by name."""
        for (group, name), moves in (pair for pair in self._moves.items() if pair[1]):
            (small, _), (large, _) = ends = min(moves), max(moves)
            if (np.divide(*ends[::-1]) > 2 * ratio).all():
                return (
                    f"The {group}'s {name} reaches about {small:.3g} in some episodes, but {large:.3g} in others. "
                    "If their units differ, give a profile a `scale`."
                )
        return None


def _calibrations(rows: Rows) -> str | None:
    used = defaultdict(set)
    for row in rows:
        used[row["robot"]].add(row["calibration_id"])
    if all(len(ids) == 1 for ids in used.values()) and len({None in ids for ids in used.values()}) == 1:
        return None
    robots = (f"{robot} has {listed(sorted(name or 'none' for name in names), 5)}" for robot, names in used.items())
    return f"Calibrations are mixed: {'; '.join(sorted(robots)[:10])}. Make sure that they give the same zeros."


def _labels(rows: Rows) -> str | None:
    counts = {
        "no task or instruction": sum(not (row["task"] or row["instruction"]) for row in rows),
        "no known success": sum(row["success"] is None for row in rows),
    }
    lacking = " and ".join(f"{what} in {count}" for what, count in counts.items() if count)
    return f"There is {lacking} of {len(rows)} episodes. Set them with `bagmill label`." if lacking else None


def _tasks(rows: Rows, ratio: float) -> str | None:
    counts = sorted(Counter(row["task"] for row in rows if row["task"]).values())
    if not counts or counts[-1] <= ratio * counts[0]:
        return None
    return f"Of {len(counts)} tasks, the largest has {counts[-1]} episodes and the smallest {counts[0]}."


def _success(rows: Rows, least: float) -> str | None:
    known = Counter(row["task"] for row in rows if row["success"] is not None)
    won = Counter(row["task"] for row in rows if row["success"])
    if not (poor := [task for task, count in known.items() if won[task] < least * count]):
        return None
    return (
        f"In {len(poor)} of {len(known)} tasks, under {least:.0%} of the episodes succeed; in all, {won.total()} of "
        f"{known.total()} do. To imitate only those, add `success` to the dataset's `where`."
    )
