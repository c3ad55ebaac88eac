"""Keeps a dataset's newest version in a repository on the Hugging Face hub, with the tag that lerobot looks for."""

import hashlib
import json
import re
from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from bagmill.errors import DatasetError, listed, needing_extra
from bagmill.formats.lerobot.names import CARD
from bagmill.publish.sending import files_of, sound_path
from bagmill.remote.urls import Url
from bagmill.store.files import Checksum
from bagmill.store.versions import HELD_OUT, Version

if TYPE_CHECKING:
    from huggingface_hub import CommitOperationAdd

    from bagmill.remote.hub import HubFile, Repository

RECEIPT = "bagmill-upload.json"
MOST_IN_A_COMMIT = 5000

_STAGED_AT_ONCE = 250
_OUR_TAG = re.compile(r"v3\.0|v2\.1|bagmill-v[0-9]+")
_READ_AS_DATA = re.compile(r"(data|meta/episodes)/.*\.parquet")  # lerobot takes all of these, whoever put them there


@dataclass(frozen=True)
class _Receipt:
    """The file in the repository that says which store wrote to it, and which files are that store's."""

    claim: str = ""
    version: int = 0
    tags: list[str] = field(default_factory=list)  # none while the version is not whole
    files: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)  # at the top, in which any version has had files

    def as_file(self) -> dict[str, Path | bytes]:
        return {RECEIPT: json.dumps(asdict(self), indent=0).encode()}


class _State(NamedTuple):
    commit: str
    files: dict[str, "HubFile"]
    receipt: _Receipt


class HubPublisher:
    def __init__(self, home: Url, scratch: Path) -> None:
        self.home, self._scratch = home, scratch

    @cached_property
    def _repository(self) -> "Repository":
        with needing_extra("hf", "hf://"):
            from bagmill.remote.hub import Repository
        return Repository(self.home)

    @cached_property
    def _state(self) -> _State:
        commit = self._repository.head().commit
        if RECEIPT not in (files := self._repository.files(commit)):
            return _State(commit, files, _Receipt())
        try:
            return _State(commit, files, _Receipt(**json.loads(self._repository.read(RECEIPT, commit, self._scratch))))
        except (ValueError, TypeError):
            raise DatasetError(f"{self.home}/{RECEIPT} is damaged. Restore it from the repository's history.") from None

    def open(self, *, private: bool) -> None:
        """Make the repository if there is none. The visibility of one that exists is never changed."""
        if not self._exists():
            self._repository.create(private=private)
        self._check_visibility(private=private)

    def _exists(self) -> bool:
        repository = self._repository
        from bagmill.remote.hub import MissingRepositoryError

        try:
            return bool(repository.head())
        except MissingRepositoryError:
            return False

    def _check_visibility(self, *, private: bool) -> None:
        if private and not self._repository.head().is_private:
            raise DatasetError(
                f"{self.home} is public, so nothing is sent. Make it private on the hub, or give the dataset "
                "`private: false`."
            )

    def claims(self) -> set[str]:
        return {self._state.receipt.claim} - {""}

    def lacking(self, version: Version) -> dict[str, Checksum]:
        """The files that differ on the hub, by their paths there."""
        _, there, receipt = self._state
        is_this_version = receipt.version == version.number and bool(receipt.tags)

        def is_same(entry: "HubFile", inside: str, file: Checksum) -> bool:
            if entry.size != file.size or entry.sha256:
                return (entry.size, entry.sha256) == file
            if entry.blob_id:
                return entry.blob_id == _blob_id((version.path / inside).read_bytes(), len(entry.blob_id))
            return is_this_version  # the hub gives no hash that can be compared

        return {
            name: file
            for name, (inside, file) in self._wanted(version).items()
            if name not in there or not is_same(there[name], inside, file)
        }

    def _wanted(self, version: Version) -> dict[str, tuple[str, Checksum]]:
        """By its path on the hub, each file's path in the version. A card that someone else wrote stays."""
        files = files_of(version)
        folders = {"lerobot/": "", f"{HELD_OUT}/lerobot/": f"{HELD_OUT}/"} if _lerobot_tag(version) else {"": ""}
        wanted = {
            place + inside.removeprefix(folder): (inside, file)
            for folder, place in folders.items()
            for inside, file in files.items()
            if inside.startswith(folder)
        }
        if CARD in self._state.files and CARD not in self._state.receipt.files:
            wanted.pop(CARD, None)
        return wanted

    def check_room(self, version: Version, ours: set[str]) -> None:
        """Refuse a repository with another store's version, or with files that the version would replace or take in."""
        _, there, receipt = self._state
        if self.claims() - ours:
            raise DatasetError(
                f"{self.home} holds a version that this store did not put there, and versions of two stores must not "
                "mix. Give `publish` a repository of its own."
            )
        wanted, others = self._wanted(version), sorted(there.keys() - {*receipt.files})
        if in_the_way := [name for name in others if name in wanted or _READ_AS_DATA.fullmatch(name)]:
            raise DatasetError(
                f"{self.home} holds {listed(in_the_way, 3)}, which bagmill did not put there and will not touch. "
                "Give `publish` a new repository, or delete those files."
            )

    def send(
        self, version: Version, claim: str, lacking: Collection[str], advance: Callable[[int], None], *, private: bool
    ) -> None:
        """The tags move last, so a loader gets a whole version even if it took several commits."""
        repository, (commit, there, before), wanted = self._repository, self._state, self._wanted(version)
        folders = sorted({*before.folders, *(name.partition("/")[0] for name in wanted)})
        tags = [f"bagmill-v{version.number}", *filter(None, [_lerobot_tag(version)])]
        whole = _Receipt(claim, version.number, tags, sorted(wanted), folders)
        partial = replace(whole, tags=[], files=sorted({*wanted, *before.files}))
        staged: dict[str, CommitOperationAdd] = {}
        names = sorted(lacking)
        for start in range(0, len(names), _STAGED_AT_ONCE):
            batch = {name: sound_path(version, *wanted[name]) for name in names[start : start + _STAGED_AT_ONCE]}
            staged.update(zip(batch, repository.stage(batch), strict=True))
            advance(len(batch))
        changes = [*names, *(name for name in before.files if name in there and name not in wanted)]
        starts = range(0, max(len(changes), whole != before), MOST_IN_A_COMMIT)
        for start in starts:
            # Staging may have taken hours.
            self._check_visibility(private=private)
            part, receipt = changes[start : start + MOST_IN_A_COMMIT], whole if start == starts[-1] else partial
            added = [*(staged[name] for name in part if name in staged), *repository.stage(receipt.as_file())]
            commit = repository.commit(added, (name for name in part if name not in staged), str(version), commit)
        # The client passes over what the repository's .gitignore names, in silence.
        if ignored := sorted(wanted.keys() - repository.files(commit).keys()):
            raise DatasetError(f"{self.home} did not take {listed(ignored, 3)}. Check its .gitignore.")
        repository.move_tags(tags, commit)

    def erase(self, numbers: Collection[int], ours: set[str]) -> bool:
        """Erase these versions with all history, and return whether that took the repository's newest files."""
        repository, (commit, there, receipt) = self._repository, self._state
        if receipt.claim not in ours or receipt.version < min(numbers):
            return False  # none of them was ever committed
        repository.move_tags([tag for tag in repository.tags() if _OUR_TAG.fullmatch(tag)], None)
        if is_emptied := receipt.version in numbers or not receipt.tags:
            held = [name for name in receipt.files if name in there]
            for start in range(0, len(held), MOST_IN_A_COMMIT):
                left = replace(receipt, tags=[], files=held[start + MOST_IN_A_COMMIT :])
                deleted = held[start : start + MOST_IN_A_COMMIT]
                commit = repository.commit(repository.stage(left.as_file()), deleted, "Erase a version", commit)
        used = {file.sha256 for file in repository.files(commit).values()}
        repository.drop_history(lambda name, sha256: name.partition("/")[0] in receipt.folders and sha256 not in used)
        if not is_emptied:
            repository.move_tags(receipt.tags, repository.head().commit)
        return is_emptied


def _lerobot_tag(version: Version) -> str | None:
    """lerobot loads the revision that is named after the format's version."""
    formats = version.settings["settings"]["formats"]
    return str(formats["lerobot"].get("version", "v3.0")) if "lerobot" in formats else None


def _blob_id(content: bytes, digits: int) -> str:
    return hashlib.new("sha1" if digits == 40 else "sha256", b"blob %d\0%s" % (len(content), content)).hexdigest()
