"""Which capture each file in a source turned out to be, so that an unchanged file is never opened again."""

from collections.abc import Callable, Container, Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bagmill.readers.datasets.listing import Note
from bagmill.readers.names import folded, stem
from bagmill.store.files import DamagedRecordError, read_sealed, sealed, write_if_changed
from bagmill.store.keys import is_key, key_of
from bagmill.store.store import Store

# By robot and name: the listing's signature and the capture's ID, which is empty for one that was left out unread.
Seen = dict[str, dict[str, list[str]]]


@dataclass
class ScanCache:
    """Disposable: without it, files are only hashed again."""

    captures: Seen = field(default_factory=dict)
    sidecars: Seen = field(default_factory=dict)
    with_bags: list[str] = field(default_factory=list)  # the robots that ever had one
    urls: dict[str, str] = field(default_factory=dict)  # by robot, the hash of the URL that its captures were seen at
    ahead: dict[str, dict[str, float]] = field(default_factory=dict)  # when files dated in the future were first seen
    notes: dict[str, dict[str, Any]] = field(default_factory=dict)  # by robot, the listing's

    @staticmethod
    def path(store: Store) -> Path:
        return Path(store.derived.root, "sightings.json")

    @classmethod
    def read(cls, store: Store) -> "ScanCache":
        try:
            return cls(**read_sealed(cls.path(store)))
        except (FileNotFoundError, DamagedRecordError):
            return cls()

    def seen(self, robot: str) -> Callable[[str], list[str] | None]:
        """Gives a name's signature and capture ID."""
        by_name = self.captures.get(robot, {})
        return lambda name: by_name.get(name) or by_name.get(key_of(name))

    def signatures(self, robot: str) -> dict[str, str]:
        """By name, or by its hash where that is hidden."""
        return {name: signature for name, (signature, _) in self.captures.get(robot, {}).items()}

    def notes_of(self, robot: str) -> dict[str, Note]:
        return {state: Note(*note) for state, note in self.notes.get(robot, {}).items()}

    def save(self, store: Store, forgotten: Container[str], forgotten_names: Set[str]) -> None:
        """In order of name, so that the same scan gives the same bytes."""
        kept = {
            "captures": {
                robot: _ordered(_hidden(by_name, forgotten, forgotten_names))
                for robot, by_name in self.captures.items()
            },
            "sidecars": {robot: _ordered(by_name) for robot, by_name in self.sidecars.items()},
            "notes": {
                robot: {state: _without(note, forgotten_names) for state, note in sorted(self.notes_of(robot).items())}
                for robot in self.notes
            },
        }
        write_if_changed(self.path(store), sealed(vars(self) | kept))


def name_hash(name: str) -> str:
    """The same for a capture and its label files."""
    return key_of(folded(stem(stem(name))))


def is_forgotten(name: str, hashes: Set[str]) -> bool:
    """Whether a file's path would tell the name of a forgotten capture."""
    parts = name.split("/") if hashes else []
    return any(name_hash("/".join(parts[: end + 1])) in hashes for end in range(len(parts)))


def _ordered(by_name: dict[str, list[str]]) -> dict[str, list[str]]:
    return {name: by_name[name] for name in sorted(by_name)}


def _hidden(by_name: dict[str, list[str]], forgotten: Container[str], hashes: Set[str]) -> dict[str, list[str]]:
    """A forgotten capture's name is kept as its hash."""
    return {
        key_of(name) if seen[1] in forgotten and (not is_key(name) or name_hash(name) in hashes) else name: seen
        for name, seen in by_name.items()
        if seen[1] or not is_forgotten(name, hashes)
    }


def _without(note: Note, hashes: Set[str]) -> Note:
    return note._replace(ignored={name: why for name, why in note.ignored.items() if not is_forgotten(name, hashes)})
