"""The kept records: captures, their label files, labels and calibrations. A record is added, and never changed."""

import hashlib
import os
import uuid
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from itertools import count, takewhile
from pathlib import Path
from sys import intern
from typing import Any, Literal, NamedTuple

from bagmill.model.labels import Labels
from bagmill.store.derived import StoredFile
from bagmill.store.files import read_sealed, sealed, write_whole
from bagmill.store.store import Store

ID_LENGTH = 16

_PAIRS, _OF_FORMAT_2 = ("span_ns", "seconds", "positions"), ("seconds", "positions", "sheet", "part", "undoes")


class CaptureFile(NamedTuple):
    name: str
    size: int
    sha256: str


@dataclass(frozen=True, slots=True)
class Capture:
    sha256: str
    robot: str
    name: str  # its path under the source when it was first seen
    files: tuple[CaptureFile, ...]
    archive: str | None  # its folder under raw/, or None if it stays in its source
    arrival: int  # the number of the run that first saw it, or saw the first capture that it supersedes
    archived_at: str
    signature: str  # its files' sizes and times in the source's listing
    start_ns: int | None  # the log time of its first message
    closed: bool
    beginning: dict[str, Any] | None = None  # its prefix digest if it was not closed, to recognize the longer file
    supersedes: tuple[str, ...] = ()
    origin: str | None = None  # the ID of the first capture that it supersedes
    part_of: str | None = None  # the ID of a longer capture that was archived before it
    arrays: dict[str, Any] | None = None  # if it is no bag: its set, its date, a hash of its numbers, and so on
    id: str = field(init=False, compare=False, repr=False)  # one object for all the tables of a run; not recorded

    def __post_init__(self) -> None:
        object.__setattr__(self, "id", self.sha256[:ID_LENGTH])

    @property
    def first_id(self) -> str:
        return self.origin or self.id

    @property
    def put_back(self) -> tuple[str, int] | None:
        """If this earlier form was restored in its source: the newest form's ID then, and the restoration's number."""
        return self.arrays.get("put_back") if self.arrays else None

    @property
    def modified_s(self) -> float:
        return max(int(state.split(":")[1]) for state in self.signature.split()) / 1e9

    @property
    def size(self) -> int:
        return self.files[0].size if len(self.files) == 1 else sum(file.size for file in self.files)


@dataclass(frozen=True, slots=True)
class Sidecar:
    """The label files of one stem, as they were at one time."""

    capture_id: str
    stem: str
    files: dict[str, str]  # their bytes, as Latin-1
    labels: Labels
    problem: str | None
    at: str
    modified_s: float = 0  # when the files were last written


@dataclass(frozen=True, slots=True)
class LabelEntry:
    capture_id: str
    labels: Labels
    span_ns: tuple[int, int] | None = None  # the log time of the episode that was labelled; None is the whole capture
    episode_id: str | None = None
    at: str = ""
    by: str = ""
    # The fields of format 2.
    seconds: tuple[float, float | None] | None = None  # if the labels are a span's: its ends in that episode, as given
    positions: tuple[int, int] | None = None  # of that span, or of a part of a set's episode; see `StepPositions`
    sheet: str | None = None  # the name of the file that gave that span
    part: Literal["earlier", "last"] | None = None  # if the episode was one of several that cuts had made of one
    undoes: str | None = None  # the change whose entries for this capture it takes back
    change: str = field(default="", compare=False)  # the ID of the entries that were appended together


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


@dataclass
class Records:
    """All records, read once."""

    store: Store
    captures: dict[str, Capture] = field(default_factory=dict)
    sidecars: dict[str, list[Sidecar]] = field(default_factory=lambda: defaultdict(list))  # by capture, oldest first
    labels: list[LabelEntry] = field(default_factory=list)  # oldest first
    label_files: list[str] = field(default_factory=list)
    forgotten: dict[str, dict[str, Any]] = field(default_factory=dict)

    @classmethod
    def read(cls, store: Store) -> "Records":
        # Listed first, so that a file added meanwhile is never taken for one that was read.
        records = cls(store, label_files=record_names(store.records / "labels"))
        records.labels = read_labels(store)
        records.forgotten = {record["capture_id"]: record for _, record in read_kind(store, "forgotten")}
        for _, record in read_kind(store, "captures"):
            capture = _capture(record)
            records.captures[capture.id] = capture
        for _, record in read_kind(store, "amendments"):
            if amended := records.captures.get(record["capture_id"]):
                records.captures[amended.id] = _amended(amended, record)
        for _, record in read_kind(store, "sidecars"):
            records.sidecars[record["capture_id"]].append(Sidecar(**record))
        # A `forget` that was interrupted has left its record, and the capture must not come back.
        for capture_id in records.forgotten:
            records.captures.pop(capture_id, None)
        return records

    @classmethod
    def read_some(cls, store: Store, capture_ids: list[str]) -> "Records":
        """Read only these captures and their label files, in a time that does not grow with the store."""
        records = cls(store)
        for capture_id in capture_ids:
            path = store.records / "captures" / f"{capture_id}.json"
            if path.exists() and not (store.records / "forgotten" / path.name).exists():
                records.captures[capture_id] = _capture(read_sealed(path))
                for amendment in _numbered(store.records / "amendments", capture_id):
                    records.captures[capture_id] = _amended(records.captures[capture_id], amendment)
                records.sidecars[capture_id] = [
                    Sidecar(**record) for record in _numbered(store.records / "sidecars", capture_id)
                ]
        return records

    def successors(self) -> dict[str, str]:
        """For each capture that was superseded, the current capture that stands in its place."""
        later = {earlier: capture.id for capture in self.captures.values() for earlier in capture.supersedes}
        later.update({capture.id: capture.part_of for capture in self.captures.values() if capture.part_of})
        for earlier in later:
            while later[earlier] in later:
                later[earlier] = later[later[earlier]]
        # A restored form stays current until another form is restored, or a new one arrives.
        restorations = sorted(
            (*put_back, capture.id) for capture in self.captures.values() if (put_back := capture.put_back)
        )
        chosen = {newest: form for newest, _, form in restorations if later.get(form, form) == newest}
        later = {earlier: chosen.get(newest, newest) for earlier, newest in later.items()} | chosen
        return {earlier: current for earlier, current in later.items() if earlier != current}

    @property
    def forgotten_names(self) -> set[str]:
        """The hashes of the names of forgotten captures."""
        return {name for record in self.forgotten.values() for name in record.get("names", ())}

    def add_capture(self, capture: Capture) -> None:
        write_whole(self.store.records / "captures" / f"{capture.id}.json", sealed(_record(capture)))
        self.captures[capture.id] = capture

    def add_sidecar(self, sidecar: Sidecar) -> None:
        history = self.sidecars[sidecar.capture_id]
        name = f"{sidecar.capture_id}-{len(history):06d}.json"
        write_whole(self.store.records / "sidecars" / name, sealed(asdict(sidecar)))
        history.append(sidecar)

    def amend(self, capture: Capture, **changes: Any) -> None:
        """Record that a capture has another robot, name or files, or that it was restored."""
        folder, amendment = self.store.records / "amendments", {"capture_id": capture.id, "changes": changes}
        name = f"{capture.id}-{len(list(_numbered(folder, capture.id))):06d}.json"
        write_whole(folder / name, sealed(amendment | {"at": now()}))
        self.captures[capture.id] = _amended(capture, amendment)

    def keep_files(self, kind: str, files: dict[str, bytes]) -> dict[str, StoredFile]:
        """Keep copies of files that the settings name, each under the hash of its content."""
        kept = {}
        for name, content in files.items():
            digest = hashlib.sha256(content).hexdigest()
            if not (path := self.store.records / kind / f"{digest}{Path(name).suffix[:16]}").exists():
                write_whole(path, content)
            kept[name] = StoredFile(str(path), len(content), digest)
        return kept


def _capture(record: dict[str, Any]) -> Capture:
    # A fleet's records are all held at once, so equal strings share one object.
    sha256, record["robot"], record["supersedes"] = record["sha256"], intern(record["robot"]), (*record["supersedes"],)
    record["files"] = tuple(
        [CaptureFile(name, size, sha256 if digest == sha256 else digest) for name, size, digest in record["files"]]
    )
    return Capture(**record)


def _record(capture: Capture) -> dict[str, Any]:
    return {name: value for name, value in asdict(capture).items() if name != "id"}


def _amended(capture: Capture, amendment: dict[str, Any]) -> Capture:
    return _capture(_record(capture) | amendment["changes"])


def _numbered(folder: Path, capture_id: str) -> Iterator[Any]:
    return map(read_sealed, takewhile(Path.exists, (folder / f"{capture_id}-{number:06d}.json" for number in count())))


def read_kind(store: Store, kind: str) -> Iterator[tuple[str, Any]]:
    prefix = f"{store.records / kind}/"
    for name in record_names(store.records / kind):
        yield name, read_sealed(prefix + name)


def record_names(folder: Path) -> list[str]:
    return sorted(name for name in os.listdir(folder) if not name.startswith(".")) if folder.is_dir() else []  # noqa: PTH208


def read_labels(store: Store) -> list[LabelEntry]:
    return [entry for name in record_names(store.records / "labels") for entry in read_label_file(store, name)]


def read_label_file(store: Store, name: str) -> list[LabelEntry]:
    return [
        LabelEntry(**entry | {pair: tuple(entry[pair]) for pair in _PAIRS if entry.get(pair)}, change=change_of(name))
        for entry in read_sealed(f"{store.records}/labels/{name}")
    ]


def change_of(label_file: str) -> str:
    return label_file.removesuffix(".json").partition("-")[2]


def add_labels(store: Store, entries: list[LabelEntry], change: str | None = None) -> str:
    """Add a file of labels, which needs no lock, unless that change is there already. Returns the change's ID."""
    names, change = record_names(folder := store.records / "labels"), change or uuid.uuid4().hex[:12]
    if change in map(change_of, names):
        return change
    records = [
        {
            name: value
            for name, value in asdict(entry).items()
            if name != "change" and (value or name not in _OF_FORMAT_2)
        }
        for entry in entries
    ]
    if any(name in record for record in records for name in _OF_FORMAT_2):
        store.raise_format()
    # The files are ordered by number, since clocks may differ.
    number = max((int(name.partition("-")[0]) for name in names), default=0) + 1
    write_whole(folder / f"{number:09d}-{change}.json", sealed(records))
    return change
