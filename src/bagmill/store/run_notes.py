"""What went wrong or was put off in the last run, where nothing else in the store shows it. `status` reads this."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from bagmill.store.files import DamagedRecordError, read_sealed, sealed, write_if_changed
from bagmill.store.store import Store


@dataclass(frozen=True)
class RunNotes:
    """Each step of a run replaces its own notes, so they also hold after a run of only some assets."""

    stopped: dict[str, str] = field(default_factory=dict)  # by step, the error that ended the run
    refused_workers: dict[str, str] = field(default_factory=dict)  # the reason, by address
    unarchived: dict[str, list[str]] = field(default_factory=dict)  # by robot and name: its signature, and the reason
    label_files: dict[str, str] = field(default_factory=dict)  # why one could not be read, by its capture's title
    unconverted: dict[str, str] = field(default_factory=dict)  # by a conversion's key, a reason that may pass
    unpublished: dict[str, dict[str, Any]] = field(default_factory=dict)  # by dataset: the `keys` tried, the `reason`
    deferred: list[str] = field(default_factory=list)  # datasets
    uploads: dict[str, dict[str, Any]] = field(default_factory=dict)  # by a version's URL: `reason`, `is_refused`


def _path(store: Store) -> Path:
    return Path(store.derived.root, "run-notes.json")


def read_run_notes(store: Store) -> RunNotes:
    try:
        return RunNotes(**read_sealed(_path(store)))
    except (FileNotFoundError, NotADirectoryError, DamagedRecordError):
        return RunNotes()


def update_run_notes(store: Store, **changes: Any) -> None:
    """A note is only advice, so a disk that cannot take it fails no run."""
    with suppress(OSError):
        _save(store, replace(read_run_notes(store), **changes))


def erase_capture_notes(store: Store) -> None:
    """For `forget`: drop every note whose text could name a capture."""
    notes = read_run_notes(store)
    _save(store, RunNotes(refused_workers=notes.refused_workers, deferred=notes.deferred, uploads=notes.uploads))


def _save(store: Store, notes: RunNotes) -> None:
    if notes != RunNotes():
        write_if_changed(_path(store), sealed(vars(notes)))
    elif _path(store).exists():
        _path(store).unlink()
