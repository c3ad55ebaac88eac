"""Which capture each file in a source turned out to be, so that an unchanged file is never opened again."""

from dataclasses import dataclass, field
from pathlib import Path

from bagmill.store.files import DamagedRecordError, read_sealed, sealed, write_if_changed
from bagmill.store.store import Store

Seen = dict[str, dict[str, list[str]]]  # by robot and name: the listing's signature and the capture's ID

_BY_NAME = ("captures", "sidecars", "ahead")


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

    def save(self, store: Store) -> None:
        # In order of name, so that the same sightings are the same bytes.
        named = {kind: {robot: _ordered(each) for robot, each in getattr(self, kind).items()} for kind in _BY_NAME}
        write_if_changed(self.path(store), sealed(vars(self) | named))


def _ordered(by_name: dict[str, object]) -> dict[str, object]:
    return {name: by_name[name] for name in sorted(by_name)}
