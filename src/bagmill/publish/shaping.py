"""Episodes as one dataset wants them: its cameras, at its size, in its order, with its form of action."""

import json
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from bagmill.converters import code_version
from bagmill.errors import DatasetError, did_you_mean, listed
from bagmill.formats.names import flat_name
from bagmill.formats.selection import Clip, Content, Member
from bagmill.formats.steps import check_signals
from bagmill.media.geometry import Geometry, Size
from bagmill.media.picture import Picture
from bagmill.model.episode import CameraSpec, Episode, EpisodeSchema
from bagmill.project.datasets import Dataset
from bagmill.publish.actions import FormedPart, formed_part, with_actions
from bagmill.publish.joining_annotations import check_annotations
from bagmill.publish.ordering import in_order_of, moved, moves, stood_for
from bagmill.store.keys import key_of


@dataclass(frozen=True)
class Shaping:
    """What a dataset's settings do to the episodes of one schema."""

    given: EpisodeSchema
    ordered: EpisodeSchema  # in the dataset's order, with the chosen cameras, before they are resized
    size: Size | None
    actions: tuple[FormedPart, ...]
    widened: tuple[tuple[str, str], ...] = ()  # the signals that get a wider float than they had, with that dtype

    @classmethod
    def of(
        cls,
        settings: Dataset,
        schema: EpisodeSchema,
        models: Sequence[EpisodeSchema] = (),
        floats: Mapping[str, str] | None = None,
    ) -> "Shaping":
        """The first of the `models` that has the same values gives their order. `floats` are dtypes, by signal."""
        check_signals(schema)
        check_annotations(schema.annotations)
        features = tuple(
            replace(part, dtype=(floats or {}).get(part.signal, stood_for(part, models).dtype))
            for part in schema.features
        )
        widened = tuple((part.signal, part.dtype) for part in features if part not in schema.features)
        schema = replace(schema, features=features)
        known = [name for camera in schema.cameras for name in dict.fromkeys((camera.name, flat_name(camera)))]
        chosen = known if settings.cameras is None else settings.cameras
        for name in chosen:
            if name not in known:
                raise DatasetError(
                    f"`cameras` names {name!r}, but it has {listed(dict.fromkeys(known))}."
                    f"{did_you_mean(name, known)} Correct the name, or leave it out with `where`."
                )
        cameras = tuple(camera for camera in schema.cameras if camera.name in chosen or flat_name(camera) in chosen)
        ordered = in_order_of(replace(schema, cameras=cameras), models)
        actions = tuple(formed_part(name, form, ordered) for name, form in settings.actions.items())
        return cls(schema, ordered, settings.size, actions, widened)

    @property
    def cameras(self) -> tuple[CameraSpec, ...]:
        return self.ordered.cameras

    @cached_property
    def moves(self) -> dict[str, list[int]]:
        return moves(self.given, self.ordered)

    @cached_property
    def _changes_nothing(self) -> bool:
        return self.ordered == self.given and not self.resized and not self.actions and not self.widened

    @cached_property
    def schema(self) -> EpisodeSchema:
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
        return replace(
            self.given, features=tuple(features.values()), cameras=tuple(cameras), precise=tuple(sorted(precise))
        )

    @cached_property
    def resized(self) -> dict[str, CameraSpec]:
        """By signal, the cameras whose size changes."""
        return {
            camera.signal: camera for camera in self.cameras if self.size and self.size != (camera.width, camera.height)
        }

    @cached_property
    def _convention(self) -> dict[str, Any]:
        return {part.name: part.convention() for part in self.actions}

    def member(self, member: Member) -> Member:
        if self._changes_nothing:
            return member
        shaping = key_of(self.schema.signals, self._convention, *self.moves.items(), *self.widened)
        return replace(
            member,
            row=ChainMap({"calibration": self._calibration(member.row["calibration"])}, member.row),  # type: ignore[arg-type]
            digest=key_of(member.digest, shaping, self.size),
            clips={camera.signal: self._clip(camera, member.clips[camera.signal]) for camera in self.cameras},
            content=_ShapedContent(member.content, self),
            shaping=shaping,
            action_convention=self._convention or None,
        )

    def _clip(self, camera: CameraSpec, clip: Clip) -> Clip:
        if self.size is None or camera.signal not in self.resized:
            return clip
        frames, scale = key_of(clip.frames, self.size), self.size[0] * self.size[1] / (camera.width * camera.height)
        return Clip(frames, clip.statistics, key_of(code_version("video"), frames, str(self.given.rate)), scale)

    def _calibration(self, text: str) -> str:
        calibration = json.loads(text)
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

    def episode(self) -> Episode:
        episode = moved(self.content.episode(), self.shape.moves)
        values, final = (
            arrays | {signal: arrays[signal].astype(dtype) for signal, dtype in self.shape.widened if signal in arrays}
            for arrays in (episode.values, episode.final)
        )
        return with_actions(replace(episode, values=values, final=final), self.shape.actions)

    def simulator(self) -> dict[str, Any]:
        return self.content.simulator()

    def pictures(self, signal: str) -> Iterator[Picture]:
        last = None
        for picture in self.content.pictures(signal):
            if picture is not last:
                last, shaped = picture, self._to_be_padded(signal, picture)
            yield shaped

    def frames(self, signal: str, frames: Iterable[int]) -> Iterator[Picture]:
        return (self._to_be_padded(signal, picture) for picture in self.content.frames(signal, frames))

    def final_picture(self, signal: str) -> Picture | None:
        picture = self.content.final_picture(signal)
        return picture and self._to_be_padded(signal, picture)

    def _to_be_padded(self, signal: str, picture: Picture) -> Picture:
        """The profile's picture as if it were the recorded one, so that the profile's `fit` never distorts it."""
        if (camera := self.shape.resized.get(signal)) is None:
            return picture
        size = camera.width, camera.height
        decode = partial(picture.depth_mm if camera.is_depth else picture.rgb, size)
        return Picture(picture.encoding, size, decode, "depth" if camera.is_depth else "colour")
