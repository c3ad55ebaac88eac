"""Turns the latest messages into the state and the other numbers that a policy sees."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bagmill.adapter.corrections import CorrectedSignals
from bagmill.adapter.handed_in import Handed
from bagmill.adapter.messages import Messages
from bagmill.align.kinematics import Kinematics
from bagmill.align.resample import with_continuous_signs
from bagmill.convert.column_checks import checked_column
from bagmill.episode_data import EpisodeData
from bagmill.errors import AdapterError, CaptureError, listed
from bagmill.media.picture import Picture
from bagmill.model.episode import Array, Episode, EpisodeSchema, Feature
from bagmill.model.poses import POSE_NAMES
from bagmill.model.units import SECOND
from bagmill.project.mappings import OVER_THE_STEP, STATIC_TRANSFORMS, NumberMapping
from bagmill.project.profile import Profile
from bagmill.publish.setup import Setup
from bagmill.readers.fields import numbers_at
from bagmill.readers.functions import UserFunction
from bagmill.readers.messages.collectors.transforms import TransformCollector
from bagmill.readers.names import same_topic
from bagmill.readers.numbers import SignalBuilder, numbered
from bagmill.readers.transforms import transforms_in

_REMEMBERED_S = 2  # of earlier steps, for a column plug-in
_OF_JOINTS = ("position", "velocity", "effort")
_REDUCERS: dict[str, Callable[..., Any]] = {"max": np.max, "min": np.min, "mean": np.mean}


class NumberSignals:
    """Gives each signal of the state and the observations as one row, in the order of the robot's own episodes."""

    def __init__(self, setup: Setup, profile: Profile, corrected: CorrectedSignals, handed: Handed) -> None:
        self._schema, self._corrected = setup.schema_of("given"), corrected
        self._rate, mappings = setup.schema_of("set").rate, dict(profile.every_mapping())
        self._readers: dict[str, _FromTopics | _FromTransforms] = {}
        self._kinematics, self._plugins = {}, {}
        for feature in (*self._schema.group("state"), *self._schema.group("observations")):
            name, mapping = feature.signal, mappings[feature.signal]
            assert isinstance(mapping, NumberMapping)
            if plugin := getattr(mapping, "plugin", None):
                self._plugins[name] = handed(plugin, name), feature.names
            elif mapping.urdf:
                self._kinematics[name] = Kinematics.of(name, setup.chains[name], corrected.signals)
            elif mapping.tf:
                self._readers[name] = _FromTransforms(name, mapping)
            else:
                self._readers[name] = _FromTopics(feature, mapping, corrected, handed)
        self.topics = list(dict.fromkeys(topic for reader in self._readers.values() for topic in reader.mapping.topics))
        self._steps = deque[tuple[dict[str, Array], Mapping[str, Picture]]](
            maxlen=max(2, int(_REMEMBERED_S * self._rate)) if self._plugins else 1
        )

    def reset(self) -> None:
        self._steps.clear()

    def __call__(self, messages: Messages, pictures: Mapping[str, Picture]) -> dict[str, Array]:
        values = {name: reader(messages) for name, reader in self._readers.items()}
        for name, kinematics in self._kinematics.items():
            values[name] = kinematics.at(values, dict.fromkeys(values, np.zeros(1, np.int64)), 1)[0]
        for name in values:
            values[name] = self._corrected.with_tool(name, values[name])
            quaternions = self._readers[name].quaternions if name in self._readers else [3]
            for first in quaternions if self._steps and not self._schema.is_stepped else ():
                turns = [row[name][0, first : first + 4] for row in (self._steps[-1][0], values)]
                values[name][0, first : first + 4] = with_continuous_signs(np.array(turns))[1]
        steps = [*self._steps, (values, pictures)]
        for name, (plugin, names) in self._plugins.items():
            episode = self._episode(steps if len(steps) > 1 else steps * 2, list(values))
            values[name] = checked_column(plugin, plugin(episode), len(episode), names)[0][-1:]
        self._steps.append(steps[-1])
        return values

    def _episode(self, steps: list[tuple[dict[str, Array], Mapping[str, Picture]]], signals: list[str]) -> EpisodeData:
        """The latest steps, as a column plug-in gets an episode."""
        numbers = np.arange(len(steps))
        time_ns = (numbers * float(SECOND / self._rate)).round().astype(np.int64)
        values = {name: np.vstack([row[name] for row, _ in steps]) for name in signals}
        episode = Episode(time_ns, values, dict.fromkeys(values, time_ns), dict.fromkeys(steps[-1][1], numbers))
        schema: EpisodeSchema = replace(
            self._schema,
            rate=self._rate,
            features=tuple(feature for feature in self._schema.features if feature.signal in values),
            cameras=tuple(camera for camera in self._schema.cameras if camera.signal in episode.frames),
        )

        def pictures(signal: str, frames: Iterable[int]) -> Iterator[Picture]:
            return (steps[frame][1][signal] for frame in frames)

        row = {"capture_name": "the robot", "steps": len(steps), "fps": float(self._rate)}
        return EpisodeData(row, schema, lambda: episode, pictures)


class _FromTopics:
    def __init__(self, feature: Feature, mapping: NumberMapping, corrected: CorrectedSignals, handed: Handed) -> None:
        self.mapping, self._feature, self._aligned = mapping, feature, corrected.signals[feature.signal]
        # The joints are those that were recorded, wherever they stand in today's messages.
        self._is_by_name = not mapping.names and feature.names != numbered(feature.signal, len(feature.names))
        self._builder = SignalBuilder(feature.signal, mapping.model_copy(update={"names": feature.names}))
        written = mapping.function
        self._function = UserFunction(written, handed(written, feature.signal)) if written else None

    @property
    def quaternions(self) -> list[int]:
        return self._builder.quaternions

    def __call__(self, messages: Messages) -> Array:
        name, names, topics = self._feature.signal, self._feature.names, listed(self.mapping.topic)
        try:
            samples = list(self._samples(messages))
        except CaptureError as error:
            field = self.mapping.field.partition("[")[0] or "data"
            form = {"name": [names[0], "..."], field: "[...]"} if field in _OF_JOINTS else {field: "..."}
            raise AdapterError(
                f"{name} cannot be read from {topics}: {str(error).partition('. ')[0]}. "
                f"Give a message of the type that was recorded, or a dict such as {form}."
            ) from error
        if not any(samples) and self.mapping.default:
            return self._aligned.per_column("default", 0)[None].copy()
        if not samples:
            raise AdapterError(f"{name} needs a message of {topics}, but none was given.")
        columns = [[sample[key] for sample in samples if key in sample and np.isfinite(sample[key])] for key in names]
        if missing := [key for key, column in zip(names, columns, strict=True) if not column]:
            if broken := [key for key in missing if any(key in sample for sample in samples)]:
                raise AdapterError(
                    f"{name} needs a number for {listed(broken, 20)}, but {topics} gives NaN or infinity."
                )
            raise AdapterError(
                f"{name} needs a number for {listed(missing, 20)}, which {topics} does not give. "
                "Where several publishers share a topic, give a list with the latest message of each."
            )
        if self.mapping.resample not in OVER_THE_STEP:
            return self._corrected(np.array([[column[-1] for column in columns]]))
        count = max(map(len, columns))
        rows = self._corrected(np.array([[column[0]] * (count - len(column)) + column for column in columns]).T)
        return np.asarray(_REDUCERS[self.mapping.resample](rows, axis=0, keepdims=True))

    def _corrected(self, rows: Array) -> Array:
        return self._aligned.corrected(rows.astype(float) if np.dtype(self._feature.dtype).kind == "f" else rows)

    def _samples(self, messages: Messages) -> Iterator[dict[str, Any]]:
        for topic in map(same_topic, self.mapping.topic):
            for message in messages.get(topic, ()):
                numbers = self._function(message) if self._function else numbers_at(message, self.mapping.field)
                if numbers.joints and self._is_by_name:
                    numbers = numbers._replace(subscript=None)
                yield self._builder.by_name(topic, numbers, message.__msgtype__)


class _FromTransforms:
    quaternions = (3,)

    def __init__(self, name: str, mapping: NumberMapping) -> None:
        self.mapping, self._name = mapping, name
        self._static: dict[str, tuple[str, Any]] = {}  # by frame; they are sent only once

    def __call__(self, messages: Messages) -> Array:
        assert self.mapping.tf is not None
        collector, moving = TransformCollector(self.mapping.tf), []
        try:
            for topic in map(same_topic, self.mapping.topics):
                for message in messages.get(topic, ()):
                    if topic.endswith(STATIC_TRANSFORMS):
                        self._static |= {child: (topic, message) for _, child, *_ in transforms_in(message)}
                    else:
                        moving.append((topic, message))
            for topic, message in (*{id(pair[1]): pair for pair in self._static.values()}.values(), *moving):
                collector.add_transforms(topic, message, (0, 0, 0))
            if collector.heard_nothing and self.mapping.default:
                return np.broadcast_to(np.array(self.mapping.default, float), (1, len(POSE_NAMES))).copy()
            latest = [track.values[-1] for track in collector.signal().tracks]
            return collector.chain().at(np.hstack([np.empty(0), *latest])[None])
        except CaptureError as error:
            raise AdapterError(
                f"{self._name} cannot be found in the messages of {listed(self.mapping.topics)}: "
                f"{str(error).partition('. ')[0]}. Give the static ones once, and each publisher's latest message."
            ) from error
