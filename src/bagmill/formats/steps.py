"""The rows that every format holds, so that they cannot differ."""

from dataclasses import dataclass

import numpy as np

from bagmill.episode import Array, Feature, Layout, Times
from bagmill.errors import DatasetError, listed
from bagmill.formats.contract import Member

# Facts that are not text. The rest are text, or lists of text.
INTEGER_FACTS = ("start_ns", "steps")
TRUTH_FACTS = ("success", "partial")
LIST_FACTS = ("objects", "flags")

SIM_STATE = "sim_state"  # the one signal that is a vector
_FLAGS = ("terminated", "truncated", "success", "fail")


@dataclass(frozen=True)
class Steps:
    step: Times
    time_ns: Times
    vectors: dict[str, Array]  # "state", and "action" if there is one
    observations: dict[str, Array]
    signals: dict[str, Array]  # the reward, and the others where they are mapped
    source_ns: dict[str, Times]  # by source
    is_last: Array
    is_terminal: Array

    @classmethod
    def of(cls, member: Member, layout: Layout) -> "Steps":
        episode, success = member.content.episode(), member.row["success"]
        step = np.arange(len(episode), dtype=np.int64)
        last = step == len(episode) - 1
        signals = {"reward": (last & bool(success)).astype(np.float32)}
        signals |= {each.name: _signal(each, episode.values[each.source], layout) for each in layout.group("signals")}
        return cls(
            step,
            episode.time_ns,
            {group: _joined(episode.values, layout, group) for group in vector_groups(layout)},
            {
                each.name: episode.values[each.source].astype(exported(each, layout))
                for each in layout.group("observations")
            },
            signals,
            {source: episode.stamps[source] for source in layout.sources},
            last,
            signals.get("terminated", last & (success is not None)),
        )

    @property
    def discount(self) -> Array:
        return self.signals.get("discount", np.ones(len(self.step), np.float32))

    @property
    def is_done(self) -> Array:
        mapped = [self.signals[name] for name in ("terminated", "truncated") if name in self.signals]
        return np.asarray(np.any(mapped, axis=0)) if mapped else self.is_last


def _joined(values: dict[str, Array], layout: Layout, group: str) -> Array:
    return np.hstack([values[each.source] for each in layout.group(group)]).astype(vector_dtype(layout, group))


def _signal(feature: Feature, values: Array, layout: Layout) -> Array:
    if feature.name != SIM_STATE and len(feature.names) != 1:
        raise DatasetError(
            f"the profile's `{feature.name}` has the values {listed(feature.names)}, but one number a step is "
            "expected. Choose one with `field` or `names`."
        )
    return (values if feature.name == SIM_STATE else values[:, 0]).astype(exported(feature, layout))


def vector_groups(layout: Layout) -> list[str]:
    return [group for group in ("state", "action") if layout.group(group)]


def vector_dtype(layout: Layout, group: str) -> str:
    return np.result_type(*(each.dtype for each in layout.group(group))).name if layout.is_stepped else "float32"


def exported(feature: Feature, layout: Layout) -> str:
    """LeRobot reads every float as float32, so all formats hold that, but for data that must stay as it came."""
    if feature.group == "signals" and feature.name in _FLAGS:
        return "bool"
    is_float = feature.dtype.startswith("float") or feature.group == "signals"
    return "float32" if is_float and not layout.is_stepped else feature.dtype


def signal_features(layout: Layout) -> dict[str, tuple[str, tuple[str, ...] | None]]:
    """For each of `Steps.signals`, its dtype, and its names if it is a vector."""
    return {"reward": ("float32", None)} | {
        each.name: (exported(each, layout), each.names if each.name == SIM_STATE else None)
        for each in layout.group("signals")
    }


def bytes_a_step(layout: Layout) -> int:
    return 64 + 8 * len(layout.sources) + 8 * sum(len(feature.names) for feature in layout.features)
