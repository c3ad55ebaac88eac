"""The spans of a sheet, which may be applied again after its own cuts have moved an episode's first step."""

import re
from collections import defaultdict
from dataclasses import replace

from bagmill.catalog.spreadsheets import ID_COLUMNS, SheetRow
from bagmill.commands.label import Labeller
from bagmill.commands.span_labels import STANDARD_SPANS, TIME_NAMES, SpanLabel, span_values
from bagmill.errors import LabelError, listed
from bagmill.ingest.capture_index import CaptureIndex
from bagmill.ingest.labels.precedence import in_force
from bagmill.model.labels import Labels
from bagmill.store.records import LabelEntry

_AN_END = re.compile(r"(start|begin|end|stop|from|to)([ _-]?(time|sec\w*|frame|step|index|idx))?", re.IGNORECASE)


class SheetSpans:
    def __init__(self, index: CaptureIndex, labeller: Labeller, name: str, rows: list[SheetRow]) -> None:
        self._labeller, self._name = labeller, name
        timed = (row for row in rows if not row.cells.keys().isdisjoint(TIME_NAMES))
        self._of_spans = {column for row in timed for column in row.cells} - {
            *ID_COLUMNS,
            "robot",
            "task",
            "instruction",
        }
        self._given: dict[str | None, list[LabelEntry]] = defaultdict(list)  # by episode, what sheets gave before
        for entry in (entry for entry in in_force(index.records.labels) if entry.sheet):
            self._given[entry.episode_id].append(entry)
        self._moved: dict[str, tuple[LabelEntry, float]] = {}  # by episode, an earlier span and how far it has moved
        self._with_new_rows: set[str] = set()

    def entries(self, text: str, labels: Labels) -> list[LabelEntry]:
        """Empty if the row is no span. A row that was applied before stays where it was put."""
        if not (span := SpanLabel.of(labels)):
            self._refuse_lost_times(labels)
            return []
        row, entries = self._labeller.only_episode(text), list[LabelEntry]()
        episode_id, steps = row["episode_id"], self._labeller.placer(row).steps
        for name, value in span_values(dict(span.labels)).items() or [("", None)]:
            earlier = self._given[episode_id]
            same = [entry for entry in earlier if entry.seconds == span[:2] and name in entry.labels][-1:]
            for entry in (*same, *[entry for entry in earlier if entry.sheet == self._name][-1:]):
                assert entry.seconds and entry.positions  # noqa: PT018
                if abs(moved_s := entry.seconds[0] - steps.seconds(entry.positions[0])) > 1.5 / steps.fps:
                    self._moved[episode_id] = entry, moved_s
            if same:
                entries.append(replace(same[0], labels={name: value}))
            else:
                self._with_new_rows.add(episode_id)
                times = dict(zip(TIME_NAMES, span[:2], strict=False))
                entries += self._labeller.entries(episode_id, times | ({name: value} if name else {}))
        return [replace(entry, sheet=self._name) for entry in entries]

    def unclear(self) -> dict[str, str]:
        """By episode, why none of its spans is applied: new rows may count from its old first step or from its new."""
        return {
            episode_id: (
                f"the first step of {episode_id} has moved by {moved_s:.3g} s since {entry.sheet} labelled it. It is "
                "unclear where the changed rows count from, and none of its spans was applied. To correct that sheet, "
                f"type `bagmill label --undo {entry.change}` and `bagmill run`, and apply it again. For times from the "
                "present first step, put only the new rows into a file of another name."
            )
            for episode_id, (entry, moved_s) in self._moved.items()
            if episode_id in self._with_new_rows
        }

    def _refuse_lost_times(self, labels: Labels) -> None:
        if names := [name for name in labels if name in self._of_spans]:
            raise LabelError(
                f"it has {listed(names)}, which other rows give to spans, but no from_s or to_s. Add them."
            )
        ends = [name for name in labels if _AN_END.fullmatch(name)]
        if ends[1:] and any(name.lower() in STANDARD_SPANS for name in labels):
            raise LabelError(
                f"it has {listed(ends)}, but a span's columns are from_s and to_s, in seconds. Rename them."
            )
