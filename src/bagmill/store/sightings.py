"""Which capture each file in a source turned out to be, so that an unchanged file is never opened again."""

from collections.abc import Callable, Container
from dataclasses import dataclass, field
from pathlib import Path

from bagmill.captures.arrays.listing import is_alone
from bagmill.store.files import DamagedRecordError, read_sealed, sealed, write_if_changed
from bagmill.store.keys import is_key, key_of
from bagmill.store.store import Store

Seen = dict[str, dict[str, list[str]]]  # by robot and name: the listing's signature and the capture's ID


@dataclass
class Sightings:
    """Disposable: without it, files are only hashed again."""

    captures: Seen = field(default_factory=dict)
    sidecars: Seen = field(default_factory=dict)
    with_bags: list[str] = field(default_factory=list)  # the robots that ever had one
    urls: dict[str, str] = field(default_factory=dict)  # by robot, the remote source that its captures were seen in
    ahead: dict[str, dict[str, float]] = field(default_factory=dict)  # when files dated in the future were first seen

    @staticmethod
    def path(store: Store) -> Path:
        return Path(store.derived.root, "sightings.json")

    @classmethod
    def read(cls, store: Store) -> "Sightings":
        try:
            return cls(**read_sealed(cls.path(store)))
        except (FileNotFoundError, DamagedRecordError):
            return cls()

    def seen(self, robot: str) -> Callable[[str], list[str] | None]:
        """Gives a name's signature and capture ID."""
        by_name = self.captures.get(robot, {})
        return lambda name: by_name.get(name) or by_name.get(key_of(name))

    def signatures(self, robot: str) -> dict[str, str]:
        """By name, and so without those whose name is hidden."""
        return {name: signature for name, (signature, _) in self.captures.get(robot, {}).items() if not is_key(name)}

    def save(self, store: Store, forgotten: Container[str]) -> None:
        """In order of name, so that the same sightings are the same bytes."""
        kept = {
            "captures": {robot: _ordered(_hidden(each, forgotten)) for robot, each in self.captures.items()},
            "sidecars": {robot: _ordered(each) for robot, each in self.sidecars.items()},
        }
        write_if_changed(self.path(store), sealed(vars(self) | kept))


def _ordered(by_name: dict[str, list[str]]) -> dict[str, list[str]]:
    return {name: by_name[name] for name in sorted(by_name)}


def _hidden(by_name: dict[str, list[str]], forgotten: Container[str]) -> dict[str, list[str]]:
    """A forgotten capture's name is kept as its hash, unless its set has other episodes, and is listed by them all."""
    hidden = {name for name, (signature, each) in by_name.items() if each in forgotten and is_alone(signature)}
    return {key_of(name) if name in hidden and not is_key(name) else name: each for name, each in by_name.items()}
