"""The catalog's rows: each stored piece, with its labels and lineage."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from bagmill.captures.names import natural_order
from bagmill.catalog.label_layers import labels_of_piece, recorded_labels
from bagmill.catalog.schema import COMPARED_COLUMNS, MEASURED_COLUMNS, METRIC_COLUMNS
from bagmill.catalog.tables import Row
from bagmill.episode import Layout
from bagmill.labels import STANDARD_LABELS
from bagmill.project.sources import Camera
from bagmill.quality.flags import EXCLUDE, NOTES, Finding, findings_of
from bagmill.quality.measurements import Measurements
from bagmill.stages.recipes import PieceEntry
from bagmill.stages.survey import CaptureState, Survey
from bagmill.store.keys import key_of
from bagmill.store.records import Capture, LabelEntry
from bagmill.units import MILLISECOND, SECOND, to_datetime


class Entry(NamedTuple):
    row: Row
    state: CaptureState
    piece: PieceEntry
    demonstration: str  # the ID of its first piece
    is_excluded: bool

    @property
    def layout(self) -> Layout:
        assert self.state.conversion is not None
        return self.state.conversion.layout

    @property
    def measured(self) -> Measurements:
        """Only a piece that is not rejected has them."""
        measured = self.state.measurements[self.piece.number]
        assert measured is not None
        return measured

    @property
    def last_step_ns(self) -> int:
        """After the first, as on the grid."""
        rate = self.layout.rate
        return int((2 * (self.row["steps"] - 1) * SECOND * rate.denominator + rate.numerator) // (2 * rate.numerator))


def episode_entries(survey: Survey) -> list[Entry]:
    """In the order that datasets have: by the run that first saw the capture, then by time, or arrays by name."""
    labelled = defaultdict(list)
    for label in survey.records.labels:
        labelled[survey.current(label.capture_id)].append(label)
    entries = [
        entry
        for state in survey.states.values()
        if state.status == "ok"
        for entry in _entries(survey, state, labelled.get(state.capture.id, []))
    ]
    return sorted(
        entries,
        key=lambda each: (
            each.row["arrival"],
            natural_order(each.state.capture.name) if each.state.capture.arrays else [],
            each.row["recorded_at"],
            each.row["capture_name"],
            each.row["episode_id"],
        ),
    )


def label_problem(survey: Survey, state: CaptureState) -> str | None:
    sidecar = survey.sidecar(state.capture.id) if state.status != "superseded" else None
    if sidecar is None or not sidecar.problem:
        return None
    return f"its label file cannot be used: {sidecar.problem} Mend or remove it, or set `success` with `bagmill label`."


def _entries(survey: Survey, state: CaptureState, labelled: list[LabelEntry]) -> Iterator[Entry]:
    assert state.recipe is not None
    assert state.conversion is not None
    capture, recipe = state.capture, state.recipe
    robot, sidecar = survey.project.settings.robots[capture.robot], survey.sidecar(capture.id)
    recorded, flags = recorded_labels(state.conversion.metadata, typed=False)
    cameras = {
        source.removeprefix("cameras."): recipe.corrections.camera(source).id
        or robot.camera_ids.get(source.removeprefix("cameras."), camera.topic[0])
        for source, camera in recipe.profile.sources()
        if isinstance(camera, Camera)
    }
    shared = {
        "capture_id": capture.id,
        "capture_name": capture.name,
        "capture_sha256": capture.sha256,
        "robot": capture.robot,
        "arrival": capture.arrival,
        "fps": float(state.conversion.layout.rate),
        "camera_ids": json.dumps(cameras, ensure_ascii=False),
        **dict.fromkeys((*METRIC_COLUMNS, *MEASURED_COLUMNS, *COMPARED_COLUMNS)),
        **recipe.lineage(),
    }
    problem, used, demonstration = label_problem(survey, state), set[str](), ""
    for piece in state.pieces:
        reported, unclear = recorded_labels(piece.labels, typed=True)
        whole = robot.labels | recorded | reported | (sidecar.labels if sidecar else {})
        labels = labels_of_piece(whole, labelled, piece.log_span_ns, holds_end=piece.holds_end)
        others = {
            name: labels[name] for name in sorted(labels) if name not in STANDARD_LABELS and labels[name] is not None
        }
        row: Row = shared | piece.facts | {name: labels.get(name) for name in STANDARD_LABELS}
        recorded_ns = row.pop("recorded_ns")
        notes = piece.facts["flags"] + ((flags or unclear) if labels.get("success") is None else [])
        findings = [Finding(flag, None, 0.0, round(row["duration_s"], 4), None, NOTES[flag]) for flag in notes]
        if measured := state.measurements[piece.number]:
            findings += findings_of(measured, survey.project.settings.checks, row["fps"])
            row.update(measured.numbers)
        row.update(
            episode_id=_episode_id(capture, piece, used),
            episode_key=key_of(state.key, piece.number),
            labels=json.dumps(others, ensure_ascii=False),
            recorded_at=to_datetime(capture.start_ns or 0 if recorded_ns is None else recorded_ns),
            holds_end=piece.holds_end,
            log_start_ns=piece.log_span_ns[0],
            log_end_ns=piece.log_span_ns[1],
            flags=list(dict.fromkeys(each.flag for each in findings)),
            findings=json.dumps([each._asdict() for each in findings]) if findings else "[]",
        )
        if problem:
            # Falling back on weaker labels could publish a failure as a success.
            row.update(status="rejected", success=None, reason=problem)
        demonstration = demonstration if piece.continues else row["episode_id"]
        yield Entry(row, state, piece, demonstration, labels.get(EXCLUDE) in (True, "true", "yes"))


def _episode_id(capture: Capture, piece: PieceEntry, used: set[str]) -> str:
    """The capture's ID, and how many milliseconds of log time into it the piece opens."""
    opens = 0 if piece.opens_log_ns is None else abs(piece.opens_log_ns - (capture.start_ns or 0)) // MILLISECOND
    while (episode_id := f"{capture.first_id}-{opens}") in used:
        opens += 1
    used.add(episode_id)
    return episode_id


def capture_row(survey: Survey, state: CaptureState) -> Row:
    capture, problem = state.capture, label_problem(survey, state) if state.status == "ok" else None
    return {
        "capture_id": capture.id,
        "capture_name": capture.name,
        "capture_sha256": capture.sha256,
        "robot": capture.robot,
        "status": "failed" if problem else state.status,
        "reason": problem or state.reason,
        "episodes": len(state.pieces) if state.status == "ok" else 0,
        "bytes": capture.size,
        "closed": capture.closed,
        "recorded_at": None if capture.start_ns is None else to_datetime(capture.start_ns),
        "arrival": capture.arrival,
        "key": state.key,
        "superseded_by": survey.successors.get(capture.id),
        **(state.recipe.lineage() if state.recipe else {}),
    }
