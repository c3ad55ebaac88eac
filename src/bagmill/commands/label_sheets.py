"""Reads a sheet of labels: which episode or capture each row names, and which of its cells are labels."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from bagmill.catalog.schema import CAPTURE_COLUMNS, EPISODE_COLUMNS, episode_columns, label_column
from bagmill.catalog.spreadsheets import ID_COLUMNS, MARKS_COLUMN, SheetRow, date_marks, label_marks, read_sheet
from bagmill.commands.label import Labelled, Labeller
from bagmill.commands.sheet_spans import SheetSpans
from bagmill.commands.span_labels import TIME_NAMES
from bagmill.errors import BagmillError, LabelError, listed
from bagmill.ingest.capture_index import CaptureIndex
from bagmill.model.credentials import left_out_note, masked, without_credentials
from bagmill.model.dates import readings
from bagmill.model.labels import RECORDED_AT, STANDARD_LABELS, Labels, clean_labels
from bagmill.model.units import to_datetime
from bagmill.store.records import LabelEntry

# Columns of `bagmill episodes --csv` and of a manifest that are not labels.
_FACT_COLUMNS = {*EPISODE_COLUMNS, *CAPTURE_COLUMNS, "split", MARKS_COLUMN} - set(STANDARD_LABELS)


def label_by_sheet(index: CaptureIndex, path: Path) -> Labelled:
    """Rows with a problem are left out and listed; the others are applied."""
    labeller, declared = Labeller(index.store, lambda: index), set(episode_columns(index.project.checks))
    rows: dict[object, tuple[int, LabelEntry]] = {}
    problems, disputed, credentials = [], set(), dict[str, None]()
    lines = list(read_sheet(path, [*labeller.columns, *_FACT_COLUMNS, *TIME_NAMES]))
    spans = SheetSpans(index, labeller, path.name, lines)
    for row in lines:
        try:
            if (labels := _labels_in(index, row, declared)) is None:
                continue
            labels, names = without_credentials(labels, by_hand=True)
            credentials |= dict.fromkeys(names)
            text = _named_in(row, labeller.has_episode)
            for entry in spans.entries(text, labels) or labeller.entries(text, labels):
                target = entry.capture_id, entry.episode_id, entry.positions
                line, earlier = rows.get(target, (row.line, entry))
                if clash := [name for name, value in entry.labels.items() if earlier.labels.get(name, value) != value]:
                    disputed.add(target)
                    raise LabelError(f"it gives another {clash[0]} than line {line} does, so neither is used.")
                rows[target] = line, replace(entry, labels=earlier.labels | entry.labels)
        except BagmillError as error:
            problems.append(f"{path}, line {row.line}: {masked(str(error))}")
    if credentials:
        problems.append(f"{path}: {left_out_note(listed(credentials))}. The other cells of those rows were applied.")
    unclear = spans.unclear()
    problems += (f"{path}: {why}" for why in unclear.values())
    entries = [
        entry
        for target, (_, entry) in rows.items()
        if target not in disputed and not (entry.seconds and entry.episode_id in unclear)
    ]
    return replace(labeller.append(entries), problems=problems)


def _labels_in(index: CaptureIndex, row: SheetRow, declared: set[str]) -> Labels | None:
    """None for a row that bagmill wrote and nobody edited."""
    if row.problem:
        raise LabelError(row.problem)
    # In a sheet that bagmill wrote, the catalog's other columns are not labels. In the user's own, they are.
    ignored = _FACT_COLUMNS | declared - set(STANDARD_LABELS) if row.is_export else {*ID_COLUMNS, "robot"}
    is_span = not row.cells.keys().isdisjoint(TIME_NAMES)
    cells = {name: cell for name, cell in row.cells.items() if name not in ignored or (is_span and name == "split")}
    unedited = {name for name, mark in label_marks(cells).items() if mark in row.cells.get(MARKS_COLUMN, "")}
    labels = {_label_of(name, declared): cell for name, cell in cells.items() if name not in unedited}
    if row.is_export and _is_redated(index, row):
        labels[RECORDED_AT] = row.cells[RECORDED_AT]
    return None if row.is_export and not labels else clean_labels(labels, typed=False)


def _named_in(row: SheetRow, has_episode: Callable[[str], bool]) -> str:
    column = next((name for name in ID_COLUMNS if name in row.cells), None)
    if column is None:
        raise LabelError("it names no episode or capture.")
    text = row.cells[column].replace("\\", "/") if column == "capture_name" else row.cells[column].lower()
    if column == "episode_id" and not has_episode(text):
        raise LabelError(f"no episode has the ID {text!r}. `bagmill episodes` lists them.")
    return f"{row.cells['robot']}/{text}" if column == "capture_name" and "robot" in row.cells else text


def _is_redated(index: CaptureIndex, row: SheetRow) -> bool:
    """Whether someone wrote a date into an export's column `recorded_at`."""
    if RECORDED_AT not in row.cells:
        return False
    cell, marks = row.cells[RECORDED_AT], row.cells.get(MARKS_COLUMN, "").split()
    capture = index.records.captures.get(row.cells.get("capture_id", "").lower())
    if not capture or index.dating.own_ns(capture):
        return False
    if "episode_id" in row.cells:
        exported = {mark for mark in marks if mark.startswith("d")}
    else:  # a list of captures has no marks
        shown = (time_ns for time_ns in (capture.start_ns, index.dating.recorded_ns(capture)) if time_ns is not None)
        exported = {mark for time_ns in shown for mark in date_marks(to_datetime(time_ns).isoformat())}
        if not readings(cell) and "1970" not in cell:
            return True
    return bool(exported) and exported.isdisjoint(date_marks(cell))


def _label_of(column: str, declared: set[str]) -> str:
    name = column.removeprefix("label_")
    return name if label_column(name, declared) == column and name not in STANDARD_LABELS else column
