"""The episode model that stands between all readers and all formats."""

from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagmill.model.annotations import Annotation, from_runs, run_starts
from bagmill.model.meanings import Meaning, meanings_of

Array = NDArray[Any]
Times = NDArray[np.int64]

# What ManiSkill lists for an episode, to reset its simulator by.
RESET_KEYS = ("episode_seed", "reset_kwargs", "control_mode")
_SECTIONS = ("values", "stamps", "frames", "final", "annotations")  # an episode's dicts of arrays, in its fields' order


@dataclass(frozen=True)
class Feature:
    """The name, dtype and columns of one signal of numbers."""

    signal: str  # such as "state.arm", "observations.eef_pose" or "signals.reward"
    dtype: str
    names: tuple[str, ...]
    is_by_place: bool = False  # a list such as `scale` goes to its values by place, so their order matters
    default: tuple[float, ...] = ()  # if the capture lacks this signal, the values that every step has

    def to_json(self) -> list[Any]:
        traits = [self.is_by_place, list(self.default)] if self.default else [True] * self.is_by_place
        return [self.signal, self.dtype, list(self.names), *traits]

    @classmethod
    def from_json(cls, data: list[Any]) -> "Feature":
        return cls(*(tuple(item) if isinstance(item, list) else item for item in data))  # type: ignore[arg-type]

    @property
    def group(self) -> str:
        return self.signal.partition(".")[0]

    @property
    def name(self) -> str:
        return self.signal.partition(".")[2]


@dataclass(frozen=True)
class CameraSpec:
    """One camera's pictures, at the size that they are exported."""

    name: str
    width: int
    height: int
    is_depth: bool = False  # uint16 millimetres, not RGB

    @property
    def signal(self) -> str:
        return f"{'depth' if self.is_depth else 'cameras'}.{self.name}"


@dataclass(frozen=True)
class EpisodeSchema:
    """The shape and rate of an episode. The episodes of a dataset have the same one."""

    rate: Fraction
    features: tuple[Feature, ...]
    cameras: tuple[CameraSpec, ...]
    is_stepped: bool = False  # the capture was already in steps, so its dtypes must be kept
    annotations: tuple[Annotation, ...] = ()  # sorted by name
    precise: tuple[str, ...] = ()  # the signals that float32 would spoil, sorted
    is_padded: bool = False  # a dataset with `pad`, whose episodes have masks
    meanings: tuple[Meaning, ...] = ()  # of the values about which the profile or their set states anything

    @property
    def shape(self) -> "EpisodeSchema":
        """The schema without the traits of which a dataset has the union of its episodes'."""
        return replace(self, annotations=(), precise=(), meanings=())

    def stated(self, feature: Feature) -> list[Meaning]:
        return meanings_of(self.meanings, feature.signal, feature.names)

    def group(self, group: str) -> list[Feature]:
        return [feature for feature in self.features if feature.group == group]

    def names(self, group: str) -> list[str]:
        """The names in a group's joined vector. If two parts share a name, every name is prefixed with its part."""
        pairs = [(feature.name, name) for feature in self.group(group) for name in feature.names]
        distinct = len({name for _, name in pairs}) == len(pairs)
        return [name if distinct else f"{part}.{name}" for part, name in pairs]

    def parts(self, group: str) -> dict[str, list[int]]:
        """Each part's half-open range in the joined vector."""
        ends = np.cumsum([len(feature.names) for feature in self.group(group)]).tolist()
        return {
            feature.name: [end - len(feature.names), end] for feature, end in zip(self.group(group), ends, strict=True)
        }

    @property
    def signals(self) -> list[str]:
        return [feature.signal for feature in self.features] + [camera.signal for camera in self.cameras]

    def to_json(self) -> dict[str, Any]:
        annotations = [[annotation.name, annotation.kind] for annotation in self.annotations]
        return {
            "rate": str(self.rate),
            "features": [feature.to_json() for feature in self.features],
            "views": [[camera.name, camera.width, camera.height, camera.is_depth] for camera in self.cameras],
            "is_stepped": self.is_stepped,
            **({"annotations": annotations} if annotations else {}),
            **({"precise": list(self.precise)} if self.precise else {}),
            **({"is_padded": True} if self.is_padded else {}),
            **({"meanings": list(map(list, self.meanings))} if self.meanings else {}),
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "EpisodeSchema":
        features = tuple(map(Feature.from_json, data["features"]))
        cameras = tuple(CameraSpec(*camera) for camera in data["views"])
        annotations = tuple(Annotation(*annotation) for annotation in data.get("annotations", ()))
        meanings = tuple(Meaning(*meaning) for meaning in data.get("meanings", ()))
        traits = tuple(data.get("precise", ())), data.get("is_padded", False), meanings
        return cls(Fraction(data["rate"]), features, cameras, data["is_stepped"], annotations, *traits)


@dataclass(frozen=True)
class Episode:
    """Named columns with one row a step. It holds no pixels."""

    time_ns: Times  # the grid, on the robot's clock
    values: dict[str, Array]  # by signal: (steps, names), each in its own dtype
    stamps: dict[str, Times]  # by signal: the original stamp of the sample used, or 0 where there was none
    frames: dict[str, Times]  # by signal: which frame of its stream each step shows
    # The observation after the last action, where the capture has one: by signal, its values or its frame's index.
    final: dict[str, Array] = field(default_factory=dict)
    # By name, one value a step: a numpy string ("" for none), a boolean, or a float (NaN for none).
    annotations: dict[str, Array] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.time_ns)

    def part(self, start: int, end: int) -> "Episode":
        """The steps from `start` up to `end`. Only a part that ends with the episode has its final observation."""
        values, stamps, frames, annotations = (
            {name: column[start:end] for name, column in columns.items()}
            for columns in (self.values, self.stamps, self.frames, self.annotations)
        )
        final = self.final if end == len(self) else {}
        return Episode(self.time_ns[start:end], values, stamps, frames, final, annotations)

    def to_arrays(self) -> dict[str, Array]:
        arrays: dict[str, Array] = {"time_ns": self.time_ns}
        for kind in _SECTIONS:
            arrays.update({f"{kind}:{name}": array for name, array in getattr(self, kind).items()})
        # Every step takes the room of the longest text, so a text is stored once for each run.
        for name, texts in ((name, values) for name, values in self.annotations.items() if values.dtype.kind == "U"):
            arrays[f"runs:{name}"] = starts = run_starts(texts)
            arrays[f"annotations:{name}"] = texts[starts]
        return arrays

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> "Episode":
        def section(kind: str) -> dict[str, Array]:
            return {key.removeprefix(kind): array for key, array in arrays.items() if key.startswith(kind)}

        episode = cls(arrays["time_ns"], *(section(f"{kind}:") for kind in _SECTIONS))
        for name, starts in section("runs:").items():
            episode.annotations[name] = from_runs(episode.annotations[name], starts, len(episode))
        return episode
