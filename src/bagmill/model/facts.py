"""What alignment learns about a piece. The facts are stored with the piece, and become columns of the catalog."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, Literal, NamedTuple

ClockKind = Literal["robot", "other", "log", "steps"]


@dataclass(frozen=True)
class SignalTiming:
    """How one signal was placed in time. The catalog's column `sources` describes each field."""

    signal: str
    rate_hz: float | None
    clock: ClockKind | None = None  # None if the signal has no samples
    # These four describe the signal's clock. Rows that are already steps have none.
    offset_s: float | None = None
    lag_s: float | None = None
    drift_ppm: float | None = None
    stray_stamps: int | None = None
    latency_s: float = 0.0
    dropped: int = 0
    repeated: float | None = None


def timings_text(timings: Iterable[SignalTiming]) -> str:
    def stored(timing: SignalTiming) -> dict[str, Any]:
        return {
            "source" if name == "signal" else name: value
            for name, value in asdict(timing).items()
            if value is not None or name in ("rate_hz", "repeated")
        }

    return json.dumps([stored(timing) for timing in timings])


class PieceDefect(NamedTuple):
    """Steps that are known to be wrong, with the fields of a finding. The times count from the piece's first step."""

    flag: str
    signal: str
    start_s: float
    end_s: float
    value: None
    detail: str


class Trim(NamedTuple):
    """How much of the demonstration is missing at one end of a piece, and which signal or rule set that end."""

    seconds: float = 0.0
    by: str | None = None


class Cutting(NamedTuple):
    """Where a piece came from, in a capture that a person has cut or split."""

    number: int  # of the piece that it is a part of, among the capture's uncut pieces
    log_start_ns: int  # of that piece
    steps: tuple[int, int] | None = None  # its steps in that piece; None if no cut changed it
    opens_at: int | None = None  # the position of the cut that began it; None if it has that piece's ID
    reach: tuple[int, int] | None = None  # the positions between which the cuts lie that bound it
    positions: tuple[int, int] | None = None  # of its first and last step

    @classmethod
    def from_json(cls, fields: list[Any]) -> "Cutting":
        return cls._make(tuple(field) if isinstance(field, list) else field for field in fields)


class Outcome(NamedTuple):
    """What the per-step signals `reward`, `success` and `fail` add up to. Each is None without its signal."""

    total_reward: float | None = None
    success_once: bool | None = None
    success_at_end: bool | None = None
    fail_once: bool | None = None
    fail_at_end: bool | None = None


_OUTCOME_KEYS = ("return", *Outcome._fields[1:])


@dataclass(frozen=True, slots=True)
class PieceFacts:
    start_ns: int | None  # the first step, on the robot's clock
    recorded_ns: int | None  # the first step as the recorder logged it; None for rows that are already steps
    steps: int
    duration_s: float
    status: Literal["ok", "rejected"]
    partial: bool
    reason: str | None  # why the piece is rejected or partial
    flags: list[str]
    cut_start: Trim
    cut_end: Trim
    outcome: Outcome
    defects: tuple[PieceDefect, ...]
    # These two stay JSON text, which takes a run over many captures far less memory.
    timings_text: str
    calibration_text: str

    @property
    def timings(self) -> dict[str, SignalTiming]:
        """By signal."""
        timings = (SignalTiming(stored.pop("source"), **stored) for stored in json.loads(self.timings_text))
        return {timing.signal: timing for timing in timings}

    def to_json(self) -> dict[str, Any]:
        """The keys are the names of the catalog's columns, except for `recorded_ns` and `defects`."""
        return {
            "start_ns": self.start_ns,
            "recorded_ns": self.recorded_ns,
            "steps": self.steps,
            "duration_s": self.duration_s,
            "status": self.status,
            "partial": self.partial,
            "reason": self.reason,
            "flags": self.flags,
            "sources": self.timings_text,
            "cut_start_s": self.cut_start.seconds,
            "cut_start_by": self.cut_start.by,
            "cut_end_s": self.cut_end.seconds,
            "cut_end_by": self.cut_end.by,
            "calibration": self.calibration_text,
            **({"defects": self.defects} if self.defects else {}),
            **{key: value for key, value in zip(_OUTCOME_KEYS, self.outcome, strict=True) if value is not None},
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "PieceFacts":
        return cls(
            data["start_ns"],
            data["recorded_ns"],
            data["steps"],
            data["duration_s"],
            data["status"],
            data["partial"],
            data["reason"],
            data["flags"],
            Trim(data["cut_start_s"], data["cut_start_by"]),
            Trim(data["cut_end_s"], data["cut_end_by"]),
            Outcome._make(map(data.get, _OUTCOME_KEYS)),
            tuple(map(PieceDefect._make, data.get("defects", ()))),
            data["sources"],
            data["calibration"],
        )
