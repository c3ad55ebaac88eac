"""Annotations: texts, flags and numbers that say something about a step, and are no input of a policy."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

AnnotationKind = Literal["text", "flag", "number"]

INSTRUCTION = "instruction"  # the annotation that is each step's own task; "" means the episode's

_NONE: dict[AnnotationKind, object] = {"text": "", "flag": False, "number": np.nan}


@dataclass(frozen=True, order=True)
class Annotation:
    """The name and kind of one annotation. Its values, one a step, are numpy strings, booleans or floats."""

    name: str
    kind: AnnotationKind

    @classmethod
    def of(cls, name: str, values: NDArray[Any]) -> "Annotation":
        return cls(name, "text" if values.dtype.kind == "U" else "flag" if values.dtype.kind == "b" else "number")

    def none(self, steps: int) -> NDArray[Any]:
        """The values of steps about which the annotation says nothing: "", false or NaN."""
        return np.full(steps, _NONE[self.kind])


def annotations_of(columns: Mapping[str, NDArray[Any]]) -> tuple[Annotation, ...]:
    """What `EpisodeSchema.annotations` is for an episode with these `Episode.annotations`."""
    return tuple(sorted(Annotation.of(name, values) for name, values in columns.items()))


def completed(
    columns: Mapping[str, NDArray[Any]], annotations: Iterable[Annotation], steps: int, instruction: str
) -> dict[str, NDArray[Any]]:
    """The values of each of a dataset's `annotations` in an episode that has these `columns` and this instruction."""
    values = {part.name: columns[part.name] if part.name in columns else part.none(steps) for part in annotations}
    if INSTRUCTION in values and values[INSTRUCTION].dtype.kind == "U":
        values[INSTRUCTION] = step_instructions(values[INSTRUCTION], instruction)
    return {name: column.astype(float) if column.dtype.kind in "fiu" else column for name, column in values.items()}


def step_instructions(texts: NDArray[Any], instruction: str) -> NDArray[Any]:
    """Each step's task: its own, or else the episode's."""
    return np.where(texts == "", instruction, texts)


def run_starts(values: NDArray[Any]) -> NDArray[np.intp]:
    """The first step of each run of equal texts or flags."""
    return np.flatnonzero(np.append(len(values) > 0, values[1:] != values[:-1]))


def from_runs(values: NDArray[Any], starts: NDArray[np.intp], steps: int) -> NDArray[Any]:
    """Each step's value, from the value and the first step of each run."""
    return np.repeat(values, np.diff(starts, append=steps))
