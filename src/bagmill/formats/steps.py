"""An episode's rows as every format holds them. They are made in one place, so that the formats cannot differ."""

from dataclasses import dataclass

import numpy as np

from bagmill.errors import DatasetError, listed
from bagmill.formats.names import PRESENT, SIM_STATE
from bagmill.formats.selection import Member
from bagmill.heartbeat import beat
from bagmill.model.annotations import INSTRUCTION, completed
from bagmill.model.columns import final_row, held_as
from bagmill.model.episode import Array, EpisodeSchema, Feature, Times
from bagmill.model.padding import mask_shapes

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
    signals: dict[str, Array]  # the group `signals`: the reward, and the others that the profile maps
    stamps: dict[str, Times]  # by signal
    is_last: Array
    is_terminal: Array
    final: dict[str, Array]  # by signal, or "state": the row after the last action, or else the last again
    has_final: bool
    annotations: dict[str, Array]  # all of the dataset's
    instructions: Array  # each step's task
    present: dict[str, Array]  # with `pad`: the episode's masks by their paths, such as present/cameras/top

    @classmethod
    def of(cls, member: Member, schema: EpisodeSchema) -> "Steps":
        beat()
        episode, success = member.content.episode(), member.row["success"]
        step = np.arange(len(episode), dtype=np.int64)
        last = step == len(episode) - 1
        signals = {"reward": (usual := usual_signals(len(episode), success))["reward"]}
        signals |= {
            feature.name: _signal(feature, episode.values[feature.signal], schema)
            for feature in schema.group("signals")
        }
        final = {feature.signal: final_row(episode, feature.signal) for feature in schema.features}
        annotations = completed(episode.annotations, schema.annotations, len(episode), member.instruction)
        return cls(
            step,
            episode.time_ns,
            {group: _joined(episode.values, schema, group) for group in vector_groups(schema)},
            {
                feature.name: held_as(episode.values[feature.signal], exported_dtype(feature, schema), feature.signal)
                for feature in schema.group("observations")
            },
            signals,
            {signal: episode.stamps[signal] for signal in schema.signals},
            last,
            signals.get("terminated", usual["terminated"]),
            final | {"state": _joined(final, schema, "state")},
            bool(episode.final),
            annotations,
            annotations.get(INSTRUCTION, np.broadcast_to(np.array(member.instruction, object), len(episode))),
            {mask_path(key): np.array(member.present[key]) for key in mask_shapes(schema) if member.present},
        )

    def with_final(self, signal: str, values: Array) -> Array:
        return np.concatenate([values, held_as(self.final[signal], values.dtype.name, signal)])

    @property
    def observed(self) -> dict[str, Array]:
        """The state, and each observation by its signal, with one row more than there are steps."""
        by_signal = {f"observations.{name}": values for name, values in self.observations.items()}
        return {
            key: self.with_final(key, values) for key, values in ({"state": self.vectors["state"]} | by_signal).items()
        }

    @property
    def times(self) -> dict[str, Array]:
        """The step numbers, times and stamps, by their paths in the formats that have groups."""
        stamps = {f"source_ns/{signal.replace('.', '/', 1)}": stamps_ns for signal, stamps_ns in self.stamps.items()}
        return {"step": self.step, "time_ns": self.time_ns, **stamps}

    @property
    def present_by_step(self) -> dict[str, Array]:
        return {path: np.repeat(mask[None], len(self.step), axis=0) for path, mask in self.present.items()}

    @property
    def discount(self) -> Array:
        return self.signals.get("discount", np.ones(len(self.step), np.float32))

    @property
    def is_done(self) -> Array:
        mapped = [self.signals[name] for name in ("terminated", "truncated") if name in self.signals]
        return np.asarray(np.any(mapped, axis=0)) if mapped else self.is_last


def mask_path(key: str) -> str:
    return f"{PRESENT}/{key.replace('.', '/', 1)}"


def usual_signals(steps: int, success: bool | None) -> dict[str, Array]:
    """The reward and the flags of an episode whose profile maps none. Its label speaks of the last step."""
    last = np.arange(steps) == steps - 1
    return {
        "reward": (last & bool(success)).astype(np.float32),
        "discount": np.ones(steps, np.float32),
        "terminated": last & (success is not None),
        "truncated": last & (success is None),
        "success": last & bool(success),
        "fail": np.zeros(steps, bool),
    }


def _joined(values: dict[str, Array], schema: EpisodeSchema, group: str) -> Array:
    return held_as(
        np.hstack([values[feature.signal] for feature in schema.group(group)]), vector_dtype(schema, group), group
    )


def check_signals(schema: EpisodeSchema) -> None:
    for feature in schema.group("signals"):
        if feature.name != SIM_STATE and len(feature.names) != 1:
            raise DatasetError(
                f"the profile's `{feature.name}` has the values {listed(feature.names)}, but one number a step is "
                "expected. Choose one with `field` or `names`."
            )


def _signal(feature: Feature, values: Array, schema: EpisodeSchema) -> Array:
    return held_as(
        values if feature.name == SIM_STATE else values[:, 0], exported_dtype(feature, schema), feature.signal
    )


def vector_groups(schema: EpisodeSchema) -> list[str]:
    return [group for group in ("state", "action") if schema.group(group)]


def vector_dtype(schema: EpisodeSchema, group: str) -> str:
    features = schema.group(group)
    if schema.is_stepped:
        return np.result_type(*(feature.dtype for feature in features)).name
    return np.result_type(*(float_dtype(feature, schema) for feature in features)).name


def float_dtype(feature: Feature, schema: EpisodeSchema) -> str:
    """Trainers compute in float32, so that is what all formats hold, unless it would spoil the signal."""
    return "float64" if feature.signal in schema.precise else "float32"


def exported_dtype(feature: Feature, schema: EpisodeSchema) -> str:
    if feature.group == "signals" and feature.name in _FLAGS:
        return "bool"
    is_float = feature.dtype.startswith("float") or feature.group == "signals"
    return float_dtype(feature, schema) if is_float and not schema.is_stepped else feature.dtype


def signal_features(schema: EpisodeSchema) -> dict[str, tuple[str, tuple[str, ...] | None]]:
    """For each of `Steps.signals`, its dtype, and its names if it is a vector."""
    return {"reward": ("float32", None)} | {
        feature.name: (exported_dtype(feature, schema), feature.names if feature.name == SIM_STATE else None)
        for feature in schema.group("signals")
    }


def bytes_a_step(schema: EpisodeSchema) -> int:
    numbers = len(schema.signals) + sum(len(feature.names) for feature in schema.features)
    return 64 + 8 * numbers + sum(64 if annotation.kind == "text" else 8 for annotation in schema.annotations)
