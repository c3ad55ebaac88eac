"""The rows that every format holds, so that they cannot differ."""

import math
from dataclasses import dataclass

import numpy as np

from bagmill.errors import DatasetError, listed
from bagmill.formats.names import SIM_STATE
from bagmill.formats.selection import Member
from bagmill.heartbeat import beat
from bagmill.model.episode import Array, Episode, EpisodeSchema, Feature, Times

# Facts that are not text. The rest are text, or lists of text.
INTEGER_FACTS = ("start_ns", "steps")
TRUTH_FACTS = ("success", "partial")
LIST_FACTS = ("objects", "flags")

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
    final: dict[str, Array]  # by source, or "state": the row after the last action, or else the last again
    has_final: bool

    @classmethod
    def of(cls, member: Member, schema: EpisodeSchema) -> "Steps":
        beat()
        episode, success = member.content.episode(), member.row["success"]
        step = np.arange(len(episode), dtype=np.int64)
        last = step == len(episode) - 1
        signals = {"reward": (last & bool(success)).astype(np.float32)}
        signals |= {each.name: _signal(each, episode.values[each.signal], schema) for each in schema.group("signals")}
        final = {each.signal: _final(episode, each.signal) for each in schema.features}
        return cls(
            step,
            episode.time_ns,
            {group: _joined(episode.values, schema, group) for group in vector_groups(schema)},
            {
                each.name: held_as(episode.values[each.signal], exported(each, schema), each.signal)
                for each in schema.group("observations")
            },
            signals,
            {source: episode.stamps[source] for source in schema.signals},
            last,
            signals.get("terminated", last & (success is not None)),
            final | {"state": _joined(final, schema, "state")},
            bool(episode.final),
        )

    def with_final(self, source: str, values: Array) -> Array:
        return np.concatenate([values, held_as(self.final[source], values.dtype.name, source)])

    @property
    def observed(self) -> dict[str, Array]:
        """The state, and each observation by its source, with one row more than there are steps."""
        found = {f"observations.{name}": values for name, values in self.observations.items()}
        return {key: self.with_final(key, each) for key, each in ({"state": self.vectors["state"]} | found).items()}

    @property
    def times(self) -> dict[str, Array]:
        """By their paths, in the formats that nest."""
        stamps = {f"source_ns/{source.replace('.', '/', 1)}": each for source, each in self.source_ns.items()}
        return {"step": self.step, "time_ns": self.time_ns, **stamps}

    @property
    def discount(self) -> Array:
        return self.signals.get("discount", np.ones(len(self.step), np.float32))

    @property
    def is_done(self) -> Array:
        mapped = [self.signals[name] for name in ("terminated", "truncated") if name in self.signals]
        return np.asarray(np.any(mapped, axis=0)) if mapped else self.is_last


def following(episode: Episode, source: str) -> Array:
    """A source's values at the next step."""
    return np.concatenate([episode.values[source][1:], _final(episode, source)])


def _final(episode: Episode, source: str) -> Array:
    """One row: the values after the last step, or else the last again."""
    values = episode.values[source]
    return np.concatenate([values[:0], episode.final.get(source, values[-1]).reshape(1, -1)])


def unwrapped(positions: Array) -> Array:
    """Along the first axis, a joint that stays within ±π and leaps by nearly 2π goes the short way."""
    positions = positions.astype(float)
    wraps = abs(positions).reshape(-1, positions.shape[-1]).max(axis=0) < math.pi + 1e-3
    positions[..., wraps] = np.unwrap(positions[..., wraps], discont=1.5 * math.pi, axis=0)
    return positions


def _joined(values: dict[str, Array], schema: EpisodeSchema, group: str) -> Array:
    return held_as(np.hstack([values[each.signal] for each in schema.group(group)]), vector_dtype(schema, group), group)


def held_as(values: Array, dtype: str, source: str) -> Array:
    """Raises DatasetError where a number would become infinite."""
    with np.errstate(over="ignore"):
        held = values.astype(dtype)
    if held.dtype.kind == "f" and held.dtype != values.dtype and (lost := np.isinf(held) & np.isfinite(values)).any():
        raise DatasetError(
            f"its {source} reaches {values[lost][0]:.3g}, which {dtype} cannot hold. Check its recording, and the "
            "`scale` of that source."
        )
    return held


def check_signals(schema: EpisodeSchema) -> None:
    for feature in schema.group("signals"):
        if feature.name != SIM_STATE and len(feature.names) != 1:
            raise DatasetError(
                f"the profile's `{feature.name}` has the values {listed(feature.names)}, but one number a step is "
                "expected. Choose one with `field` or `names`."
            )


def _signal(feature: Feature, values: Array, schema: EpisodeSchema) -> Array:
    return held_as(values if feature.name == SIM_STATE else values[:, 0], exported(feature, schema), feature.signal)


def vector_groups(schema: EpisodeSchema) -> list[str]:
    return [group for group in ("state", "action") if schema.group(group)]


def vector_dtype(schema: EpisodeSchema, group: str) -> str:
    return np.result_type(*(each.dtype for each in schema.group(group))).name if schema.is_stepped else "float32"


def exported(feature: Feature, schema: EpisodeSchema) -> str:
    """LeRobot reads every float as float32, so all formats hold that, but for data that must stay as it came."""
    if feature.group == "signals" and feature.name in _FLAGS:
        return "bool"
    is_float = feature.dtype.startswith("float") or feature.group == "signals"
    return "float32" if is_float and not schema.is_stepped else feature.dtype


def signal_features(schema: EpisodeSchema) -> dict[str, tuple[str, tuple[str, ...] | None]]:
    """For each of `Steps.signals`, its dtype, and its names if it is a vector."""
    return {"reward": ("float32", None)} | {
        each.name: (exported(each, schema), each.names if each.name == SIM_STATE else None)
        for each in schema.group("signals")
    }


def bytes_a_step(schema: EpisodeSchema) -> int:
    return 64 + 8 * len(schema.signals) + 8 * sum(len(feature.names) for feature in schema.features)
