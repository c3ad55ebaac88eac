"""Carries the annotations that a set has for its rows over to the steps, which may have another rate."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bagmill.align.resample import last_before
from bagmill.model.annotations import from_runs, run_starts
from bagmill.model.episode import Array, Times
from bagmill.model.language import CAMERA_PREFIX, Style, as_listed, is_event, listed_rows
from bagmill.project.profile import Profile
from bagmill.readers.reading import Reading


@dataclass(frozen=True)
class RowAnnotations:
    values: Mapping[str, Array]  # by name, one for each row
    row_ns: Times
    slack_ns: int  # a row that lies up to this long after a step counts as at that step

    @classmethod
    def of(cls, reading: Reading, profile: Profile, row_ns: Times, slack_ns: int) -> "RowAnnotations":
        """Those that the profile does not take from a topic of this capture, or from the motion."""
        assert reading.stepping
        mapped = {name for name, mapping in profile.annotations.items() if mapping.still_s}
        mapped |= {name.removeprefix("annotations.") for name, said in reading.reports.items() if said.track}
        cameras = {
            topic.rpartition("/")[2].removeprefix(CAMERA_PREFIX): name
            for name, camera in profile.cameras.items()
            for topic in camera.topic
        }
        values = {
            name: _with_cameras(rows, cameras) if Style.of_annotation(name) and rows.dtype.kind == "U" else rows
            for name, rows in reading.stepping.annotations.items()
            if name not in mapped
        }
        return cls(values, row_ns, slack_ns)

    @classmethod
    def by_log_time(cls, reading: Reading, profile: Profile) -> "RowAnnotations | None":
        """For a set that is aligned like a bag, whose steps lie on smoothed times and so only near its rows."""
        if not ((stepping := reading.stepping) and stepping.annotations and len(stepping.log_ns) > 1):
            return None
        row_ns = np.maximum.accumulate(stepping.log_ns)
        return cls.of(reading, profile, row_ns, int(np.median(np.diff(row_ns)) / 4))

    def at(self, step_ns: Times) -> dict[str, Array]:
        """A step has what the last row before it says. An event goes to one step, so it is not lost or doubled."""
        rows = np.maximum(last_before(self.row_ns, step_ns + self.slack_ns), 0)
        return {
            name: self._events(values, step_ns) if is_event(name) and values.dtype.kind == "U" else values[rows]
            for name, values in self.values.items()
        }

    def _events(self, texts: Array, step_ns: Times) -> Array:
        """Each goes to the next step. Of several there the nearest stays, since lerobot takes only one of a style."""
        end_ns = 2 * step_ns[-1] - step_ns[-2] - self.slack_ns if len(step_ns) > 1 else step_ns[-1] + 1
        rows = np.flatnonzero((texts != "") & (self.row_ns >= step_ns[0] - self.slack_ns) & (self.row_ns < end_ns))
        steps = np.minimum(np.searchsorted(step_ns + self.slack_ns, self.row_ns[rows]), len(step_ns) - 1)
        order = np.argsort(abs(step_ns[steps] - self.row_ns[rows]), kind="stable")
        taken, first = np.unique(steps[order], return_index=True)
        placed = np.zeros(len(step_ns), texts.dtype)
        placed[taken] = texts[rows[order[first]]]
        return placed


def _with_cameras(texts: Array, cameras: Mapping[str, str]) -> Array:
    """Rows that are about a camera name it as the profile does. `cameras` has those names by the set's own.

    A row about a camera that the profile leaves out is dropped if another camera takes that name.
    """

    def renamed(text: str) -> str:
        if not any("camera" in row for row in listed_rows(text)):
            return text
        rows = []
        for row in listed_rows(text):
            if (own := row.get("camera", "").removeprefix(CAMERA_PREFIX)) in cameras:
                rows.append(row | {"camera": CAMERA_PREFIX + cameras[own]})
            elif own not in cameras.values():
                rows.append(row)
        return as_listed(rows) if rows else ""

    starts = run_starts(texts)
    return from_runs(np.array(list(map(renamed, texts[starts].tolist()))), starts, len(texts))
