"""Padding: where one robot's values stand among those of a dataset that joins several, and the way back."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bagmill.model.episode import Array, EpisodeSchema

# By "state", "action" or an observation's signal, whether each value is recorded. A camera's signal has one boolean.
Presence = Mapping[str, tuple[bool, ...] | bool]


@dataclass(frozen=True)
class Padding:
    joined: EpisodeSchema  # the dataset's
    places: Mapping[str, tuple[tuple[str, int], ...]]  # by the robot's signal: each value's joined signal and column
    cameras: tuple[str, ...]  # the joined cameras that the robot has, by signal
    blank: tuple[tuple[str, int], ...] = ()  # the joined signal and column of each value that came as padding

    def padded(self, values: Mapping[str, Array]) -> dict[str, Array]:
        """Every joined signal, with zeros for what `values` lacks. The last axis of each array holds its values."""
        leading = next(iter(values.values())).shape[:-1]
        joined = {part.signal: np.zeros((*leading, len(part.names)), part.dtype) for part in self.joined.features}
        for signal in values.keys() & self.places.keys():
            for column, (target, place) in enumerate(self.places[signal]):
                joined[target][..., place] = values[signal][..., column]
        return joined

    def unpadded(self, joined: Mapping[str, Array]) -> dict[str, Array]:
        """The inverse of `padded`, for those of the robot's signals whose values `joined` holds."""
        return {
            signal: np.stack([joined[target][..., place] for target, place in places], axis=-1)
            for signal, places in self.places.items()
            if all(target in joined for target, _ in places)
        }

    @cached_property
    def present(self) -> Presence:
        filled, masks = {place for places in self.places.values() for place in places}, dict[str, tuple[bool, ...]]()
        filled -= set(self.blank)
        for part in (part for part in self.joined.features if part.group != "signals"):
            key = part.signal if part.group == "observations" else part.group
            masks[key] = (*masks.get(key, ()), *((part.signal, place) in filled for place in range(len(part.names))))
        return {**masks, **{camera.signal: camera.signal in self.cameras for camera in self.joined.cameras}}

    def to_json(self) -> dict[str, Any]:
        places = {signal: list(map(list, places)) for signal, places in self.places.items()}
        blank = {"blank": list(map(list, self.blank))} if self.blank else {}
        return {"joined": self.joined.to_json(), "places": places, "cameras": list(self.cameras), **blank}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Padding":
        places = {signal: tuple(map(tuple, places)) for signal, places in data["places"].items()}
        blank = tuple(map(tuple, data.get("blank", ())))
        return cls(EpisodeSchema.from_json(data["joined"]), places, tuple(data["cameras"]), blank)


def mask_shapes(schema: EpisodeSchema) -> dict[str, list[str] | None]:
    """The keys of a dataset's masks, each with its values' names, or None for a camera. Empty without `pad`."""
    if not schema.is_padded:
        return {}
    return {
        **{group: schema.names(group) for group in ("state", "action") if schema.group(group)},
        **{part.signal: list(part.names) for part in schema.group("observations")},
        **dict.fromkeys(camera.signal for camera in schema.cameras),
    }
