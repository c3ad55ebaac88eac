"""One episode, as the checks are given it. Every check's file imports this module, so it imports no numpy."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from bagmill.model.episode import Array, Episode, EpisodeSchema, Times
    from bagmill.quality.joints import Part
    from bagmill.quality.tracking_fit import TrackingFit


class Footage(NamedTuple):
    """What is stored of one camera's pictures, with a row for each step."""

    thumbnails: Array
    noise_samples: Array
    frame_ns: Times  # when each step's frame was taken, on the clock of the steps
    is_blank: bool = False  # a depth camera that has no reading


class Sampling(NamedTuple):
    """What the profile and the capture say of how a signal was sampled."""

    rate_hz: float | None = None
    on_change: bool = False  # it is sent only when its value changes, or keeps its peaks, and so may leap
    is_rate: bool = False  # velocities or forces
    is_next_state: bool = False  # an action that is the next state by design, and so says nothing of a command
    when: str | None = None  # of an action, the annotation that says who is driving


@dataclass(frozen=True)
class Subject:
    episode: Episode
    schema: EpisodeSchema
    sampling: dict[str, Sampling]  # by signal
    cameras: dict[str, Footage]  # by signal
    opened: object = None  # the same episode as `mill.episode` gives it, for plug-ins

    @cached_property
    def state(self) -> list[Part]:
        return self._parts("state")

    @cached_property
    def action(self) -> list[Part]:
        return self._parts("action")

    @cached_property
    def sampled_state(self) -> list[Part]:
        """The parts of the state that are sampled at a steady rate."""
        return [part for part in self.state if not self.sampling[part.signal].on_change]

    @cached_property
    def fits(self) -> dict[str, TrackingFit]:
        """How each part of the state follows its command, by the part's signal."""
        from bagmill.quality.tracking_fit import tracking_fits

        return {fit.state.signal: fit for fit in tracking_fits(self.state, self.action)}

    @cached_property
    def take_overs(self) -> Array:
        """The steps around which another driver takes over, where the commands may leap."""
        import numpy as np

        names = {"intervention", *(sampling.when for sampling in self.sampling.values())}
        flags = [flag for name, flag in self.episode.annotations.items() if name in names]
        steps = np.flatnonzero(np.any([flag[1:] != flag[:-1] for flag in flags], axis=0)) + 1
        # The new driver's first command may come a step or two later.
        steps = np.unique(steps[:, None] + np.arange(-1, 2 + round(self.schema.rate / 10)))
        return steps[(steps > 0) & (steps < len(self.episode))]

    @property
    def can_be_judged(self) -> bool:
        return bool(self.state) and len(self.episode) > 3

    @property
    def colour_cameras(self) -> dict[str, Footage]:
        return {signal: footage for signal, footage in self.cameras.items() if signal.startswith("cameras.")}

    def _parts(self, group: str) -> list[Part]:
        from bagmill.quality.joints import Part, is_gripper_part

        parts, fps, features = [], float(self.schema.rate), self.schema.group(group)
        is_apart = any(is_gripper_part(feature.signal, feature.names) for feature in features)
        for feature in features:
            sampling = self.sampling[feature.signal]
            if feature.names and not (sampling.is_next_state or feature.default):
                stride = 1 if sampling.on_change else math.ceil(0.9 * fps / (sampling.rate_hz or fps))
                traits = {"is_rate": sampling.is_rate, "stride": stride, "has_gripper_apart": is_apart}
                parts.append(Part.of(feature.signal, feature.names, self.episode.values[feature.signal], fps, **traits))
        return parts
