"""Tells when each capture was recorded, which chooses its profile and calibration.

A log time of 1970 and a file's modification time are no dates. Neither are the times of a clock that jumped from one
profile or calibration to another. The label `recorded_at` then gives one.
"""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from bagmill.errors import LabelError
from bagmill.ingest.labels.given import GivenLabels
from bagmill.ingest.labels.precedence import overlaid, settled_labels, with_entries
from bagmill.ingest.location import CaptureLocation
from bagmill.ingest.recorded_dates import JUMP_NS, Jump, read_jumps, read_own_date
from bagmill.model.dates import ANY_TIME, is_date, period_of
from bagmill.model.labels import RECORDED_AT
from bagmill.model.units import to_datetime
from bagmill.plugins.plugin import Plugin
from bagmill.project.load import Project
from bagmill.readers.captures import OwnDate
from bagmill.store.files import DamagedRecordError, read_sealed, sealed, write_if_changed
from bagmill.store.records import Capture
from bagmill.store.store import Store

_JUMPS = "jumps of "  # in dates.json, put before a capture's ID


class Dating:
    """Opens a capture only where its date chooses something, and keeps what it read in dates.json."""

    def __init__(
        self,
        project: Project,
        store: Store,
        given: GivenLabels,
        locate: Callable[[Capture], CaptureLocation],
        reader_plugin: Callable[[Capture], Plugin | None],
    ) -> None:
        self._reader_plugin = reader_plugin
        self._project, self._given, self._locate = project, given, locate
        self._path = Path(store.derived.root, "dates.json")
        self._date_matters = cache(lambda robot: bool(project.change_between(robot, *ANY_TIME)))
        self._starts_ns = cache(project.starts_ns)
        self._assumed_jumps: dict[str, list[Jump]] = {}  # of captures that could not be opened
        self._is_unsaved = False

    def choosing_ns(self, capture: Capture) -> int | str:
        """A time at which the capture's profile and calibration hold, or the reason why none is known."""
        if not self._date_matters(capture.robot):
            return ANY_TIME.first_ns
        if capture.start_ns is None:
            return ANY_TIME.last_ns  # nothing in it can be read, and trying will say why
        if self.is_unread(capture):
            # A plug-in may hang, so only a worker runs it for a date.
            if plugin := self._reader_plugin(capture):
                return (
                    f"its date chooses a profile or calibration, but {plugin} has not read it. If `bagmill run` "
                    "leaves it so, `bagmill inspect` on its file says why."
                )
            self.note(capture, read_own_date(self._locate(capture)))
        if self.is_disputed(capture):
            self.note_jumps(capture, read_jumps(self._locate(capture)))
        if own_ns := self.own_ns(capture):
            return own_ns
        label = self._label(capture)
        try:
            period = ANY_TIME if label is None else period_of(label)
        except LabelError as error:
            return f"{self._why_undated(capture)}, and its label {error}"
        if not (change := self._project.change_between(capture.robot, *period)):
            return period.first_ns
        if label is not None:
            return f"its label {RECORDED_AT} gives only the day, and {change}. Add the time of day to the label."
        change = self._project.change_between(capture.robot, *(self.jump(capture) or period))
        return (
            f"{self._why_undated(capture)}, and {change}. Say when it was recorded with the label {RECORDED_AT}: in a "
            f"label file, in the robot's `labels`, or with `bagmill label {capture.id} {RECORDED_AT}=YYYY-MM-DD`."
        )

    def _why_undated(self, capture: Capture) -> str:
        if jump := self.jump(capture):
            earlier, later = (f"{to_datetime(time_ns):%Y-%m-%d %H:%M}" for time_ns in jump)
            return f"its clock jumps between {earlier} and {later} UTC"
        return "its files give no date" if capture.arrays else "its log times are no dates, since its clock was not set"

    def jump(self, capture: Capture) -> Jump | None:
        """A known jump of the capture's clock that crosses to another profile or calibration."""
        jumps = self._read.get(_JUMPS + capture.id) or self._assumed_jumps.get(capture.id)
        if not jumps or capture.robot not in self._project.settings.robots:
            return None
        return next((jump for jump in jumps if self._project.change_between(capture.robot, *jump)), None)

    def finds_jump(self, capture: Capture, ends_ns: Sequence[int]) -> bool:
        """Whether a piece's ends reveal such a jump. A capture that just runs on past a `from` date has none."""
        if not self._may_have_jumped(capture, ends_ns):
            return False
        if (jumps := read_jumps(self._locate(capture))) is None:
            dates_ns = [time_ns for time_ns in (*ends_ns, self._first_ns(capture) or 0) if is_date(time_ns)]
            self._assumed_jumps[capture.id] = [(min(dates_ns), max(dates_ns))]
        self.note_jumps(capture, jumps)
        return bool(self.jump(capture))

    def is_disputed(self, capture: Capture) -> bool:
        """Whether `recorded_at` and the first message choose different settings, and a clock jump may explain it."""
        robot = self._project.settings.robots.get(capture.robot)
        if (
            not robot
            or not self._date_matters(capture.robot)
            or not (RECORDED_AT in robot.labels or self._given.dates(capture.id))
        ):
            return False
        with suppress(LabelError):
            label = self.own_ns(capture) and self._label(capture)
            return bool(label) and self._may_have_jumped(capture, period_of(label))
        return False

    def _may_have_jumped(self, capture: Capture, times_ns: Sequence[int]) -> bool:
        """Whether the clock may have jumped to one of these times. Every run asks this of every episode."""
        starts_ns, first_ns = self._starts_ns(capture.robot), capture.start_ns or 0
        period = bisect_right(starts_ns, first_ns)
        for time_ns in times_ns:
            if abs(time_ns - first_ns) > JUMP_NS and bisect_right(starts_ns, time_ns) != period and is_date(time_ns):
                return _JUMPS + capture.id not in self._read and self.own_ns(capture) is not None
        return False

    def date_ns(self, capture: Capture) -> int:
        """Where a calibration for this capture can begin: at its date, or else before any date that it may have."""
        if capture.arrays and not self._own_date(capture):
            self.note(capture, read_own_date(self._locate(capture)) or OwnDate())
        return self.recorded_ns(capture) or ANY_TIME.first_ns

    def recorded_ns(self, capture: Capture) -> int | None:
        """The capture's date, as far as it is known without opening the capture."""
        if own_ns := self.own_ns(capture):
            return own_ns
        if (label := self._label(capture)) is not None:
            with suppress(LabelError):
                return period_of(label).first_ns
        # A record of release 0.1.0 does not say whether its time is that of the rows or of the file.
        return capture.start_ns if capture.arrays and not self._own_date(capture) else None

    def own_ns(self, capture: Capture) -> int | None:
        """The date that the capture's own messages or rows give."""
        time_ns = self._first_ns(capture)
        return time_ns if is_date(time_ns) and not self.jump(capture) else None

    def _first_ns(self, capture: Capture) -> int | None:
        return (self._own_date(capture) or OwnDate()).rows_ns if capture.arrays else capture.start_ns

    def is_unread(self, capture: Capture) -> bool:
        """Whether the capture must be opened for a date that its record lacks: a bag's metadata, or its rows' time."""
        if capture.start_ns is None or (not capture.arrays and is_date(capture.start_ns)):
            return False
        return (
            capture.robot in self._project.settings.robots
            and self._date_matters(capture.robot)
            and not self._own_date(capture)
        )

    def note(self, capture: Capture, date: OwnDate | None) -> None:
        if date:
            self._read[self._date_key(capture)], self._is_unsaved = list(date), True

    def note_jumps(self, capture: Capture, jumps: list[Jump] | None) -> None:
        if jumps is not None:
            self._read[_JUMPS + capture.id], self._is_unsaved = jumps, True

    def save(self) -> None:
        if self._is_unsaved:
            write_if_changed(self._path, sealed(dict(sorted(self._read.items()))))
            self._is_unsaved = False

    def discard(self) -> None:
        """Delete dates.json. The next run opens those captures again."""
        self._path.unlink(missing_ok=True)

    @cached_property
    def _read(self) -> dict[str, list[Any]]:
        try:
            return dict(read_sealed(self._path))
        except (FileNotFoundError, DamagedRecordError):
            return {}

    def _own_date(self, capture: Capture) -> OwnDate | None:
        date = (capture.arrays or {}).get("date") or self._read.get(self._date_key(capture))
        return OwnDate(*date) if date else None

    def _date_key(self, capture: Capture) -> str:
        """An edited plug-in may read another date."""
        plugin = self._reader_plugin(capture)
        return f"{capture.id} by {plugin.lineage}" if plugin else capture.id

    def _label(self, capture: Capture) -> Any:
        robot = self._project.settings.robots.get(capture.robot)
        # The date in a recording's metadata is by the clock that dated its first message.
        own = None if is_date(self._first_ns(capture)) else self._own_date(capture)
        sidecar = self._given.sidecar(capture.id)
        weaker = overlaid(
            robot.labels if robot else {},
            settled_labels({RECORDED_AT: own.label})[0] if own and own.label else {},
            settled_labels(sidecar.labels)[0] if sidecar else {},
        )
        entries, filed_at = self._given.entries(capture.id), self._given.filed_at(capture.id)
        return with_entries(weaker, entries, None, holds_end=True, filed_at=filed_at).get(RECORDED_AT)
