"""`bagmill label`: appends labels, each tied to a capture and a span of its log time."""

import getpass
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from bagmill.catalog.query import collect, matching, scan
from bagmill.catalog.schema import CAPTURE_COLUMNS, EPISODE_COLUMNS, episode_columns, label_column
from bagmill.catalog.spreadsheets import ID_COLUMNS, MARKS_COLUMN, SheetRow, date_marks, label_marks, read_sheet
from bagmill.catalog.tables import EPISODES_FILE
from bagmill.commands.capture_names import CaptureNames
from bagmill.errors import BagmillError, LabelError, listed
from bagmill.ingest.capture_index import CaptureIndex
from bagmill.ingest.labels.precedence import shown_labels
from bagmill.model.credentials import left_out_note, masked, without_credentials
from bagmill.model.dates import period_of, readings
from bagmill.model.labels import RECORDED_AT, STANDARD_LABELS, Labels, clean_labels
from bagmill.model.units import to_datetime
from bagmill.store.records import LabelEntry, add_labels, now

# Columns of `bagmill episodes --csv` and of a manifest that are not labels.
_FACT_COLUMNS = {*EPISODE_COLUMNS, *CAPTURE_COLUMNS, "split", MARKS_COLUMN} - set(STANDARD_LABELS)


@dataclass
class Labelled:
    entries: list[LabelEntry] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # rows that were left out
    without_success: int = 0  # pieces that a condition matched, but that lack the demonstration's end


class Labeller:
    def __init__(self, index: CaptureIndex, rows: pl.LazyFrame | None = None) -> None:
        """`rows` are those of the catalog that may be named, if the caller has read them already."""
        self._index, self._rows, self._names = index, rows, CaptureNames(index)
        self._declared = set(episode_columns(index.project.checks))

    def by_id(self, ids: Iterable[str], labels: Mapping[str, Any]) -> Labelled:
        cleaned = _checked(labels)
        return self._append([replace(self._target(text), labels=cleaned) for text in ids])

    def by_condition(self, where: str, labels: Mapping[str, Any]) -> Labelled:
        cleaned = _checked(labels)
        if not where.strip():
            raise LabelError("The condition is empty. Write `true` to label every episode.")
        rows = collect(matching(self._catalog, where), where)
        # In bulk, nobody has looked at how a piece without the demonstration's end turned out.
        endless = {name: value for name, value in cleaned.items() if name != "success" or value is None}
        entries = [
            replace(_span_of(row), labels=cleaned if row["holds_end"] else endless)
            for row in rows.iter_rows(named=True)
        ]
        done = self._append([entry for entry in entries if entry.labels])
        return replace(done, without_success=sum(entry.labels != cleaned for entry in entries))

    def by_sheet(self, path: Path) -> Labelled:
        """Rows with a problem are left out and listed; the others are applied."""
        rows: dict[tuple[str, str | None], tuple[int, LabelEntry]] = {}
        problems, disputed, credentials = [], set(), dict[str, None]()
        for row in list(read_sheet(path, [*self._catalog.collect_schema(), *_FACT_COLUMNS])):
            try:
                if not (entry := self._from_row(row)):
                    continue
                labels, names = without_credentials(entry.labels, by_hand=True)
                entry, credentials = replace(entry, labels=labels), credentials | dict.fromkeys(names)
                line, earlier = rows.get(target := (entry.capture_id, entry.episode_id), (row.line, entry))
                if clash := [name for name, value in entry.labels.items() if earlier.labels.get(name, value) != value]:
                    disputed.add(target)
                    raise LabelError(f"it gives another {clash[0]} than line {line} does, so neither is used.")
                rows[target] = line, replace(entry, labels=earlier.labels | entry.labels)
            except BagmillError as error:
                problems.append(f"{path}, line {row.line}: {masked(str(error))}")
        if credentials:
            problems.append(
                f"{path}: {left_out_note(listed(credentials))}. The other cells of those rows were applied."
            )
        entries = [entry for target, (_, entry) in rows.items() if target not in disputed]
        return replace(self._append([entry for entry in entries if entry.labels]), problems=problems)

    def history(self, text: str) -> list[dict[str, Any]]:
        """All that was ever said of an episode or capture after it was recorded, oldest first."""
        target, records = self._target(text), self._index.records
        family = self._index.families[self._index.current(target.capture_id)]
        files = [
            {
                "at": sidecar.at,
                "by": ", ".join(sidecar.files) or "no file",
                "of": capture_id,
                "labels": shown_labels(sidecar.labels),
            }
            for capture_id in family
            for sidecar in records.sidecars.get(capture_id, ())
        ]
        commands = [
            {
                "at": entry.at,
                "by": entry.by,
                "of": entry.episode_id or entry.capture_id,
                "labels": shown_labels(entry.labels),
            }
            for entry in records.labels
            if entry.capture_id in family and _meet(entry, target)
        ]
        return sorted(files + commands, key=lambda event: str(event["at"]))

    @cached_property
    def _catalog(self) -> pl.LazyFrame:
        return scan(self._index.store.catalog / EPISODES_FILE) if self._rows is None else self._rows

    @cached_property
    def _episodes(self) -> tuple[pl.DataFrame, dict[str, int]]:
        table = collect(self._catalog.drop("sources"), None)
        return table, {episode_id: row for row, episode_id in enumerate(table["episode_id"])}

    def _episode(self, episode_id: str) -> dict[str, Any] | None:
        table, rows = self._episodes
        return table.row(rows[episode_id], named=True) if episode_id in rows else None

    def _target(self, text: str) -> LabelEntry:
        if row := self._episode(text):
            return _span_of(row)
        return LabelEntry(self._names.find(text).id, {})

    def _from_row(self, row: SheetRow) -> LabelEntry | None:
        """The labels of a row of a sheet. None for a row that bagmill wrote and nobody edited."""
        if row.problem:
            raise LabelError(row.problem)
        # In a sheet that bagmill wrote, the catalog's other columns are not labels. In the user's own, they are.
        ignored = _FACT_COLUMNS | self._declared - set(STANDARD_LABELS) if row.is_export else {*ID_COLUMNS, "robot"}
        cells = {name: cell for name, cell in row.cells.items() if name not in ignored}
        unedited = {name for name, mark in label_marks(cells).items() if mark in row.cells.get(MARKS_COLUMN, "")}
        labels = {_label_of(name, self._declared): cell for name, cell in cells.items() if name not in unedited}
        if row.is_export and self._is_redated(row):
            labels[RECORDED_AT] = row.cells[RECORDED_AT]
        if row.is_export and not labels:
            return None
        return replace(self._named_in(row), labels=_with_sound_date(clean_labels(labels, typed=False)))

    def _named_in(self, row: SheetRow) -> LabelEntry:
        column = next((name for name in ID_COLUMNS if name in row.cells), None)
        if column is None:
            raise LabelError("it names no episode or capture.")
        text = row.cells[column].replace("\\", "/") if column == "capture_name" else row.cells[column].lower()
        if column == "episode_id" and not self._episode(text):
            raise LabelError(f"no episode has the ID {text!r}. `bagmill episodes` lists them.")
        if column == "capture_name" and "robot" in row.cells:
            text = f"{row.cells['robot']}/{text}"
        return self._target(text)

    def _is_redated(self, row: SheetRow) -> bool:
        """Whether someone wrote a date into an export's column `recorded_at`."""
        if RECORDED_AT not in row.cells:
            return False
        cell, marks = row.cells[RECORDED_AT], row.cells.get(MARKS_COLUMN, "").split()
        capture = self._index.records.captures.get(row.cells.get("capture_id", "").lower())
        if not capture or self._index.dating.own_ns(capture):
            return False
        if "episode_id" in row.cells:
            exported = {mark for mark in marks if mark.startswith("d")}
        else:  # a list of captures has no marks
            shown = (
                time_ns
                for time_ns in (capture.start_ns, self._index.dating.recorded_ns(capture))
                if time_ns is not None
            )
            exported = {mark for time_ns in shown for mark in date_marks(to_datetime(time_ns).isoformat())}
            if not readings(cell) and "1970" not in cell:
                return True
        return bool(exported) and exported.isdisjoint(date_marks(cell))

    def _append(self, entries: list[LabelEntry]) -> Labelled:
        at, by = now(), _user()
        entries = [replace(entry, at=at, by=by) for entry in entries]
        if entries:
            add_labels(self._index.store, entries)
        return Labelled(entries)


def _checked(labels: Mapping[str, Any]) -> Labels:
    if not (cleaned := clean_labels(labels)):
        raise LabelError("No label was given. Write them as NAME=VALUE, such as task=pick success=true.")
    if credentials := without_credentials(cleaned, by_hand=True)[1]:
        raise LabelError(
            f"Nothing was labelled, since credentials never become labels. Leave out {listed(credentials)}."
        )
    return _with_sound_date(cleaned)


def _with_sound_date(labels: Labels) -> Labels:
    if labels.get(RECORDED_AT) is not None:
        period_of(labels[RECORDED_AT])
    return labels


def _span_of(row: dict[str, Any]) -> LabelEntry:
    return LabelEntry(row["capture_id"], {}, (row["log_start_ns"], row["log_end_ns"]), row["episode_id"])


def _label_of(column: str, declared: set[str]) -> str:
    name = column.removeprefix("label_")
    return name if label_column(name, declared) == column and name not in STANDARD_LABELS else column


def _meet(one: LabelEntry, other: LabelEntry) -> bool:
    return (
        not one.span_ns
        or not other.span_ns
        or (one.span_ns[0] <= other.span_ns[1] and other.span_ns[0] <= one.span_ns[1])
    )


def _user() -> str:
    try:
        return getpass.getuser()
    except (OSError, KeyError):
        return "unknown"
