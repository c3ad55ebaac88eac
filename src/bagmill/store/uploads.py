"""Which versions were sent to which bucket. Each step adds a record, whose file name tells the state."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from bagmill.remote.urls import Url
from bagmill.store.files import read_sealed, sealed, write_whole
from bagmill.store.keys import key_of
from bagmill.store.records import now, record_names
from bagmill.store.store import Store
from bagmill.store.versions import SETTINGS, Version

Step = Literal["begun", "whole", "doomed", "erased"]


@dataclass
class Upload:
    store: Store
    dataset: str
    number: int
    mark: str  # tells this version from any other store's of the same number
    place: str  # the key of the dataset's URL
    steps: set[str] = field(default_factory=set)

    @property
    def claim(self) -> str:
        return f"v{self.number}-{self.mark}"

    @cached_property
    def _begun(self) -> Any:
        return read_sealed(self._record("begun"))

    @property
    def home(self) -> Url:
        return Url.of(self._begun["home"])

    @property
    def url(self) -> Url:
        return self.home / f"v{self.number}"

    def holds(self, captures: Iterable[str]) -> bool:
        return not set(captures).isdisjoint(read_sealed(self._record("begun"))["captures"])

    def note(self, step: Step, **facts: object) -> None:
        if step not in self.steps:
            write_whole(self._record(step), sealed({"at": now(), **facts}))
            self.steps.add(step)

    def _record(self, step: Step) -> Path:
        return self.store.records / "uploads" / f"{self.dataset}.{self.number}.{self.mark}.{self.place}.{step}.json"


def read_uploads(store: Store) -> list[Upload]:
    """All uploads, with each dataset's oldest first."""
    steps = defaultdict(set)
    for name in record_names(store.records / "uploads"):
        dataset, number, mark, place, step, _ = name.split(".")
        steps[dataset, int(number), mark, place].add(step)
    return [Upload(store, *identity, steps[identity]) for identity in sorted(steps)]


def uploads_to(store: Store, home: Url) -> list[Upload]:
    place = place_of(home)
    return [upload for upload in read_uploads(store) if upload.place == place]


def place_of(home: Url) -> str:
    return key_of(str(home))[:16]


def mark_of(version: Version) -> str:
    """A hash of the version's settings, which hold its key and the time at which it was published."""
    read_sealed(version.path / SETTINGS)  # raises if they are damaged
    return hashlib.sha256((version.path / SETTINGS).read_bytes()).hexdigest()[:16]
