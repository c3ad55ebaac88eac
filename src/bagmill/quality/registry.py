"""The checks of a project: the built-in ones, and its check plug-ins."""

import math
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from importlib import import_module
from typing import NamedTuple

from bagmill.converters import VERSIONS
from bagmill.plugins.plugin import Plugin, Plugins
from bagmill.quality.contract import Check, Measurement, Threshold
from bagmill.quality.flags import EXCLUDE, NOTES
from bagmill.quality.subject import Subject
from bagmill.store.keys import key_of

# The files in `quality/checks`, in the order of the catalog's columns.
_FILES = (
    "frozen_camera",
    "stuck_sensor",
    "state_jump",
    "impossible_values",
    "doubtful_plan",
    "no_depth",
    "still_camera",
    "dark_camera",
    "dropped_frames",
    "tracking_lag",
    "tracking_error",
    "no_motion",
    "action_equals_state",
    "camera_latency",
    "duplicate",
    "outlier",
    "cameras_swapped",
    "gripper_differs",
)
BUILT_IN: tuple[Check, ...] = tuple(import_module(f"bagmill.quality.checks.{name}").CHECK for name in _FILES)

# Of the checks on a dataset as a whole, in `quality/datasets.py`.
DATASET_THRESHOLDS = {
    "least_deviation": Threshold(0.001, is_floor=True),
    "unit_ratio": Threshold(10),
    "task_ratio": Threshold(5),
    "success_share": Threshold(0.5, is_floor=True),
}


def built_in_versions() -> dict[str, int | str]:
    """The versions of all that the built-in checks' measurements depend on, but for those that are 0."""
    versions: dict[str, int | str] = {name: VERSIONS[name] for name in ("quality", "thumbnails")}
    versions |= {check.flag: check.version for check in BUILT_IN}
    return {name: version for name, version in versions.items() if version}


class CheckBatch(NamedTuple):
    """Checks whose measurements of a capture are one stored result."""

    version: str  # in the result's key
    checks: tuple[Check, ...]
    has_summary: bool = False  # of each episode, for comparing it with others


@dataclass(frozen=True)
class Checks:
    plugins: Plugins = field(default_factory=Plugins)
    given: Mapping[str, float] = field(default_factory=dict)  # the thresholds under `checks:`

    @cached_property
    def batches(self) -> list[CheckBatch]:
        """The built-in checks share their work. Each plug-in is apart, so that a change to one measures no other."""
        version = ".".join(f"{name}{number}" for name, number in built_in_versions().items())
        batches = [CheckBatch(version, BUILT_IN, has_summary=True)]
        return batches + [
            CheckBatch(plugin.lineage, (_as_check(plugin),)) for plugin in self.plugins.of_kind("check").values()
        ]

    @cached_property
    def version(self) -> str:
        return "+".join(batch.version for batch in self.batches)

    @cached_property
    def by_flag(self) -> dict[str, Check]:
        return {check.flag: check for batch in self.batches for check in batch.checks}

    @cached_property
    def by_column(self) -> dict[str, Check]:
        return {check.column: check for check in self.by_flag.values() if check.column}

    @cached_property
    def flags_without_column(self) -> list[str]:
        return [flag for flag, check in self.by_flag.items() if check.measure and not check.column]

    @cached_property
    def kept_out(self) -> tuple[str, ...]:
        """The flags that keep an episode out of every dataset that does not list them under `allow`."""
        return tuple(flag for flag, check in self.by_flag.items() if check.keeps_out)

    @cached_property
    def declared_thresholds(self) -> dict[str, Threshold]:
        declared = {column: check.threshold for column, check in self.by_column.items() if check.threshold}
        return declared | DATASET_THRESHOLDS

    @cached_property
    def thresholds(self) -> dict[str, float]:
        """Every threshold in force, by its name."""
        return {name: float(self.given.get(name, rule.default)) for name, rule in self.declared_thresholds.items()}

    @property
    def key(self) -> str:
        """The key of all that decides which findings an episode has."""
        floors = [name for name, threshold in self.declared_thresholds.items() if threshold.is_floor]
        return key_of(self.version, self.thresholds, floors)

    @property
    def changed_dataset_thresholds(self) -> dict[str, float]:
        """Defaults are left out, so that a new threshold changes no key until it is set."""
        defaults = {name: threshold.default for name, threshold in DATASET_THRESHOLDS.items()}
        return {name: self.thresholds[name] for name, default in defaults.items() if self.thresholds[name] != default}

    def raises_flag(self, check: Check, value: float, doubt: float = 0) -> bool:
        if not check.column or not check.threshold:
            return not check.column
        return check.severity(value) - doubt > check.severity(self.thresholds[check.column])


def _as_check(plugin: Plugin) -> Check:
    taken = {EXCLUDE, *NOTES, *DATASET_THRESHOLDS, *(name for check in BUILT_IN for name in (check.flag, check.column))}
    if plugin.name in taken:
        raise plugin.refusal("has the name of a built-in flag or threshold. Rename it.")
    above, below = plugin.options["above"], plugin.options["below"]
    default, side = (above, "above") if below is None else (below, "below")
    return Check(
        plugin.name,
        plugin.lineage,
        detail=f"{plugin.name} is {{value:.4g}}, which is {side} the threshold of {{threshold:g}}.",
        measure=partial(_measure_with, plugin),
        column=plugin.name,
        meaning=f"The number that {plugin} returns",
        threshold=None if default is None else Threshold(default, is_floor=side == "below", least=-math.inf),
        keeps_out=plugin.options["keeps_out"],
        judges_any_episode=True,
        digits=17,
    )


def _measure_with(plugin: Plugin, subject: Subject) -> Iterator[Measurement]:
    import numpy as np

    if (result := plugin(subject.opened)) is None:
        return
    with plugin.running():
        number = np.asarray(result)
    if number.size != 1 or number.dtype.kind not in "fiub":
        described = f"an array of the shape {number.shape}" if number.size > 1 else f"{result!r:.60}"
        raise plugin.failure(f"returned {described}, but one number or None is expected")
    # JSON has no infinity.
    value = float(np.clip(float(number.item()), -sys.float_info.max, sys.float_info.max))
    yield Measurement(None, 0, len(subject.episode), value)
