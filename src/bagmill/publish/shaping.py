"""Episodes as one dataset wants them: its cameras, size, rate and order, its form of action, and its padding."""

import json
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from bagmill.align.command_kinds import named_kind
from bagmill.converters import code_version
from bagmill.errors import DatasetError
from bagmill.formats.selection import Clip, Content, Member
from bagmill.formats.steps import check_signals
from bagmill.media.geometry import Geometry, Size
from bagmill.media.picture import Picture, black_picture
from bagmill.model.episode import CameraSpec, Episode, EpisodeSchema
from bagmill.model.meanings import PADDING, Meaning
from bagmill.model.padding import Padding
from bagmill.project.datasets import Dataset
from bagmill.publish.actions import FormedPart, formed_part, with_actions
from bagmill.publish.camera_choice import chosen_cameras
from bagmill.publish.joining import padded
from bagmill.publish.joining_annotations import check_annotations
from bagmill.publish.ordering import in_order_of, moved, moves, stood_for
from bagmill.publish.thinning import Rules, Thinning, fractional, stride_of
from bagmill.store.keys import key_of


@dataclass(frozen=True)
class Shaping:
    """What a dataset's settings do to the episodes of one schema: thin, order, form the actions, and then pad."""

    given: EpisodeSchema
    ordered: EpisodeSchema  # in the dataset's order, with the chosen cameras by their new names, not yet resized
    size: Size | None
    actions: tuple[FormedPart, ...]
    widened: tuple[tuple[str, str], ...] = ()  # the signals that get a wider float than they had, with that dtype
    renamed: Mapping[str, str] = field(default_factory=dict)  # by a renamed camera's signal, the one that it had
    thinning: Thinning | None = None
    padding: Padding | None = None  # from `formed` to the dataset's schema
    among_recordings: bool = False  # episodes of a set then get the dtypes of recordings
    among_conventions: bool = False  # other episodes state an `action_convention`, so these have an empty one

    @classmethod
    def of(
        cls,
        settings: Dataset,
        schema: EpisodeSchema,
        models: Sequence[EpisodeSchema] = (),
        floats: Mapping[str, str] | None = None,
        rules: Callable[[], Rules] = dict,
    ) -> "Shaping":
        """The first of the `models` that has the same values gives their order. `floats` are dtypes, by signal.

        `rules` is called only if the episodes lose steps.
        """
        check_signals(schema)
        check_annotations(schema.annotations)
        blank = {meaning.signal for meaning in schema.meanings if meaning.kind == PADDING}
        if blank and not settings.pad:
            raise DatasetError(
                f"its set fills some of {min(blank)} with padding, which would pass for recorded values. Give the "
                "dataset `pad: true`, which keeps the masks."
            )
        real = replace(schema, cameras=tuple(camera for camera in schema.cameras if camera.signal not in blank))
        stride = stride_of(schema.rate, settings.fps) if settings.fps else 1
        gathering = rules() if stride > 1 else {}
        floats = {**(floats or {}), **fractional(schema, gathering)}
        features = tuple(
            replace(part, dtype=floats.get(part.signal, stood_for(part, models).dtype)) for part in schema.features
        )
        widened = tuple((part.signal, part.dtype) for part in features if part not in schema.features)
        schema, cameras = replace(schema, features=features), chosen_cameras(settings, real, models)
        ordered = in_order_of(replace(schema, cameras=tuple(cameras)), models)
        if isinstance(settings.cameras, dict):
            ordered = replace(ordered, cameras=tuple(cameras))
        # With `pad`, a form may be for a part that only other robots have.
        own = {part.name for part in schema.group("action")}
        others = {part.name for model in models if settings.pad and own for part in model.group("action")} - own
        actions = tuple(
            formed_part(name, form, ordered) for name, form in settings.actions.items() if name not in others
        )
        renamed = {camera.signal: signal for camera, signal in cameras.items() if camera.signal != signal}
        thinning = Thinning(stride, features, gathering, schema.meanings) if stride > 1 else None
        return cls(schema, ordered, settings.size, actions, widened, renamed, thinning)

    @property
    def cameras(self) -> tuple[CameraSpec, ...]:
        return self.ordered.cameras

    @cached_property
    def moves(self) -> dict[str, list[int]]:
        return moves(self.given, self.ordered)

    @cached_property
    def _changes_nothing(self) -> bool:
        return self.ordered == self.given and not (self.resized or self.convention or self.widened or self._mixing)

    @cached_property
    def _mixing(self) -> list[object]:
        """What keys hold of `fps`, `pad`, new names and mixed origins. Empty without them."""
        changes = {
            "renamed": self.renamed,
            "thinning": self.thinning and [self.thinning.stride, self.thinning.rules],
            "padding": self.padding and self.padding.to_json(),
            "among_recordings": self.among_recordings,
            "among_conventions": self.among_conventions,
            "rotations": [meaning for meaning in self.given.meanings if meaning.rotation],
        }
        return [pair for pair in changes.items() if pair[1]]

    @cached_property
    def _key(self) -> str:
        return key_of(self.formed.signals, self.convention, *self.moves.items(), *self.widened, *self._mixing)

    @cached_property
    def schema(self) -> EpisodeSchema:
        if not self.padding:
            return self.formed
        precise = {target for signal in self.formed.precise for target, _ in self.padding.places.get(signal, ())}
        schema = replace(self.padding.joined, annotations=self.given.annotations, precise=tuple(sorted(precise)))
        return replace(schema, meanings=tuple(map(self._placed, self.formed.meanings)))

    def _placed(self, meaning: Meaning) -> Meaning:
        """The meaning under the signal and name that its value has in the dataset."""
        if not self.padding:
            return meaning
        own, joined = ({part.signal: part.names for part in s.features} for s in (self.formed, self.padding.joined))
        signal, column = self.padding.places[meaning.signal][own[meaning.signal].index(meaning.name)]
        return meaning._replace(signal=signal, name=joined[signal][column])

    @cached_property
    def formed(self) -> EpisodeSchema:
        """The schema before any padding."""
        features = {
            feature.signal: feature for feature in (*self.ordered.features, *(part.feature for part in self.actions))
        }
        cameras = (
            replace(camera, width=self.size[0], height=self.size[1]) if self.size else camera for camera in self.cameras
        )
        # A delta or a threshold is small, however large its signal is.
        precise = {*self.given.precise} - {part.feature.signal for part in self.actions}
        poses = (part for part in self.actions if part.is_pose and not part.origin)
        precise |= {part.feature.signal for part in poses if part.target.signal in self.given.precise}
        forms = {part.feature.signal: part.meanings(self.given) for part in self.actions}
        stated = (forms.get(signal) or self.given.stated(part) for signal, part in features.items())
        meanings = (one for part in stated for one in part if any(one[2:]) and not one.signal.startswith("signals."))
        return replace(
            self.given,
            meanings=tuple(meanings),
            rate=self.given.rate / (self.thinning.stride if self.thinning else 1),
            is_stepped=self.given.is_stepped and not self.among_recordings,
            features=tuple(features.values()),
            cameras=tuple(cameras),
            precise=tuple(sorted(precise)),
        )

    @cached_property
    def resized(self) -> dict[str, CameraSpec]:
        """By signal, the cameras whose size changes."""
        return {
            camera.signal: camera for camera in self.cameras if self.size and self.size != (camera.width, camera.height)
        }

    @cached_property
    def convention(self) -> dict[str, Any]:
        """By part. Under `kinds` are those that no name tells, by their column in the dataset's action."""
        conventions = {part.name: part.convention() for part in self.actions}
        values = [(part.signal, name) for part in self.schema.group("action") for name in part.names]
        for meaning in (meaning for meaning in self.formed.meanings if meaning.signal.startswith("action.")):
            if meaning.kind not in ("", PADDING, named_kind(meaning.name)):
                about = conventions.setdefault(meaning.signal.removeprefix("action."), {"form": "recorded"})
                about.setdefault("kinds", {})[str(values.index(self._placed(meaning)[:2]))] = meaning.kind
        return conventions

    def member(self, member: Member) -> Member:
        if self._changes_nothing:
            return member
        facts: dict[str, Any] = {"calibration": self._calibration(member.row["calibration"])}
        if self.renamed:
            facts["camera_ids"] = json.dumps(
                self._by_new_names(json.loads(member.row["camera_ids"])), ensure_ascii=False
            )
        if self.thinning:
            steps, fps = self.thinning.steps(member.steps), float(self.schema.rate)
            facts |= {"steps": steps, "fps": fps, "duration_s": steps / fps}
        clips = {
            camera.signal: self._clip(camera, member.clips[self.given_signal(camera.signal)]) for camera in self.cameras
        }
        clips |= {signal: self._black_clip(camera, member) for signal, camera in self.absent.items()}
        return replace(
            member,
            row=ChainMap(facts, member.row),  # type: ignore[arg-type]
            digest=key_of(member.digest, self._key, self.size),
            clips=clips,
            content=_ShapedContent(member.content, self, member.row["success"], member.row["calibration"]),
            shaping=self._key,
            action_convention=self.convention if self.convention or self.padding or self.among_conventions else None,
            present=self.padding.present if self.padding else None,
        )

    def before_forms(self, episode: Episode) -> Episode:
        """The episode at the dataset's rate and in its order."""
        return moved(self.thinning(episode) if self.thinning else episode, self.moves)

    def given_signal(self, signal: str) -> str:
        """The signal that one of the dataset's cameras has in the episodes."""
        return self.renamed.get(signal, signal)

    @cached_property
    def absent(self) -> dict[str, CameraSpec]:
        """By signal, the dataset's cameras that these episodes lack."""
        return {camera.signal: camera for camera in self.schema.cameras if camera not in self.formed.cameras}

    def _clip(self, camera: CameraSpec, clip: Clip) -> Clip:
        size = self.size if camera.signal in self.resized else None
        stride = self.thinning.stride if self.thinning else 1
        frames, scale = (
            clip.frames_as(size, stride),
            size[0] * size[1] / (camera.width * camera.height) if size else 1.0,
        )
        return clip if frames == clip.frames else Clip(frames, clip.statistics, self._video_key(frames), scale, stride)

    def _black_clip(self, camera: CameraSpec, member: Member) -> Clip:
        # Each episode has a file of its own, since a file system limits the links to one.
        frames = key_of("black", member.id, member.steps, str(self.given.rate), str(self.schema.rate), astuple(camera))
        return Clip(frames, "", self._video_key(frames), 1.0)

    def _video_key(self, frames: str) -> str:
        return key_of(code_version("video"), frames, str(self.schema.rate))

    def _by_new_names(self, cameras: dict[str, Any]) -> dict[str, Any]:
        """Facts that are keyed by camera, where a colour camera goes without its group."""
        names = {self.given_signal(camera.signal): camera.signal for camera in self.cameras}
        names = {old.removeprefix("cameras."): new.removeprefix("cameras.") for old, new in names.items()}
        return {new: cameras[old] for old, new in names.items() if old in cameras}

    def _calibration(self, text: str) -> str:
        calibration = json.loads(text)
        if self.renamed and "cameras" in calibration:
            calibration["cameras"] = self._by_new_names(calibration["cameras"])
        for signal, camera in self.resized.items():
            calibrated = calibration.get("cameras", {}).get(signal.removeprefix("cameras."), {})
            if self.size and (intrinsics := calibrated.get("intrinsics")):
                matrix = Geometry(size=self.size).matrix((camera.width, camera.height)) @ np.array(intrinsics["K"])
                intrinsics.update(width=self.size[0], height=self.size[1], K=(matrix.round(9) + 0.0).tolist())
        return json.dumps(calibration)


@dataclass(frozen=True)
class _ShapedContent:
    content: Content
    shape: Shaping
    success: bool | None
    calibration: str  # as JSON

    def episode(self) -> Episode:
        shape = self.shape
        episode = shape.before_forms(self.content.episode())
        values, final = (
            arrays | {signal: arrays[signal].astype(dtype) for signal, dtype in shape.widened if signal in arrays}
            for arrays in (episode.values, episode.final)
        )
        stamps, frames, final = (
            {signal: column for signal, column in arrays.items() if signal not in shape.renamed}
            | {new: arrays[old] for new, old in shape.renamed.items() if old in arrays}
            for arrays in (episode.stamps, episode.frames, final)
        )
        for part in shape.actions:
            part.check_tools(json.loads(self.calibration).get("tool", {}))
        episode = with_actions(
            replace(episode, values=values, stamps=stamps, frames=frames, final=final), shape.actions
        )
        return padded(episode, shape.padding, self.success) if shape.padding else episode

    def simulator(self) -> dict[str, Any]:
        return self.content.simulator()

    def pictures(self, signal: str) -> Iterator[Picture]:
        if self.shape.thinning or signal in self.shape.absent:
            return self.frames(signal, self.episode().frames[signal])
        return self._shaped(signal, self.content.pictures(self.shape.given_signal(signal)))

    def frames(self, signal: str, frames: Iterable[int]) -> Iterator[Picture]:
        if camera := self.shape.absent.get(signal):
            black = black_picture(camera)
            return (black for _ in frames)
        return self._shaped(signal, self.content.frames(self.shape.given_signal(signal), frames))

    def final_picture(self, signal: str) -> Picture | None:
        picture = None if signal in self.shape.absent else self.content.final_picture(self.shape.given_signal(signal))
        return picture and self._to_be_padded(signal, picture)

    def _shaped(self, signal: str, pictures: Iterable[Picture]) -> Iterator[Picture]:
        last = None
        for picture in pictures:
            if picture is not last:
                last, shaped = picture, self._to_be_padded(signal, picture)
            yield shaped

    def _to_be_padded(self, signal: str, picture: Picture) -> Picture:
        return picture.as_if_recorded(camera) if (camera := self.shape.resized.get(signal)) else picture
