"""Writes a dataset to a bucket: a folder for each version, `latest`, and claims that say which store wrote each."""

import json
import re
from collections.abc import Callable, Container, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from bagmill.errors import DatasetError, StoreError
from bagmill.formats.hdf5.names import EPISODE_FILE
from bagmill.formats.registry import BUILT_IN_FORMATS
from bagmill.publish.sending import files_of, sound_path
from bagmill.remote.connections import ask_bucket
from bagmill.remote.files import PATIENCE_S
from bagmill.remote.server import GoneError, RefusedError, ServerEntry
from bagmill.remote.urls import Url
from bagmill.store.files import Checksum
from bagmill.store.versions import CONTENTS, MANIFEST, SETTINGS, Version

if TYPE_CHECKING:
    from bagmill.remote.s3 import Bucket

T = TypeVar("T")

_CLAIMS, _LATEST = ".claims", "latest"
# A bucket has no rename. So what a reader opens first is sent last, in this order.
_SENT_LAST = (
    *dict.fromkeys(name for format in BUILT_IN_FORMATS.values() for name in format.entry_files),
    SETTINGS,
    MANIFEST,
    CONTENTS,
)
# Loaders take every HDF5 file that they find. While some are missing, this text stands in for the first, so they fail.
_FIRST_EPISODE, _NOT_WHOLE = EPISODE_FILE.format(0), b"This version is incomplete. Take the one that `latest` names.\n"
_AT_ONCE = 8
_COPIED_FROM = 10  # of the earlier versions


class BucketPublisher:
    def __init__(self, home: Url) -> None:
        self.home = home
        self._patience_s = 1.0  # until it has answered: a bucket that is away is left for the next run

    def _ask(self, question: Callable[["Bucket"], T]) -> T:
        answer = ask_bucket(self.home, question, self._patience_s)
        self._patience_s = PATIENCE_S["s3"]
        return answer

    def _folder(self, number: int) -> Url:
        return self.home / f"v{number}"

    def _files(self, folder: Url) -> dict[str, ServerEntry]:
        start = len(folder.path) + 1
        return self._ask(lambda bucket: {entry.url.path[start:]: entry for entry in bucket.walk(folder, [])})

    def _numbers(self) -> list[int]:
        names = self._ask(lambda bucket: bucket.folders(self.home))
        return sorted(int(name[1:]) for name in names if re.fullmatch(r"v[1-9][0-9]*", name))

    def _contents(self, number: int) -> ServerEntry | None:
        return self._ask(lambda bucket: bucket.entry(self._folder(number) / CONTENTS))

    def claims(self) -> set[str]:
        return set(self._files(self.home / _CLAIMS))

    def claim(self, claim: str, ours: set[str]) -> None:
        """Each writer leaves its claim and then looks for others', so of two at once at least one gives way."""
        numbers, claims = self._numbers(), self.claims()
        unclaimed = {f"v{number}" for number in numbers} - {name.partition("-")[0] for name in claims}
        foreign = unclaimed | claims - ours
        if not foreign and claim not in claims:
            self._ask(lambda bucket: bucket.write(self.home / _CLAIMS / claim, b""))
            if foreign := self.claims() - ours:
                self._ask(lambda bucket: bucket.remove(self.home / _CLAIMS / claim))
        if foreign:
            raise DatasetError(
                f"{self.home} holds a {min(foreign).partition('-')[0]:.20} that this store did not put there, and "
                "versions of two stores must not mix. Give `publish` a prefix of its own, or empty that one."
            )

    def lacking(self, version: Version) -> dict[str, Checksum]:
        """The files that the bucket lacks. Sizes are enough, since an object appears whole or not at all."""
        there = {name: entry.size for name, entry in self._files(self._folder(version.number)).items()}
        return {name: file for name, file in files_of(version).items() if there.get(name) != file.size}

    def send(self, version: Version, lacking: dict[str, Checksum], advance: Callable[[int], None]) -> None:
        folder, files = self._folder(version.number), version.files()
        lacking = lacking | {name: files[name] for name in self._mark_incomplete(folder, lacking, files)}
        earlier = self._earlier(version, lacking.values())

        def send_one(name: str) -> None:
            if source := earlier.get(lacking[name]):
                with suppress(GoneError, RefusedError):
                    return self._ask(lambda bucket: bucket.copy(source, folder / name))
            path = sound_path(version, name, lacking[name])
            return self._ask(lambda bucket: bucket.upload(path, folder / name, lacking[name].size))

        for names in _in_sending_order(lacking):
            _in_threads(send_one, names, advance)

    def _mark_incomplete(self, folder: Url, changing: Iterable[str], files: Container[str]) -> list[str]:
        """Replace the first episode of each folder in which others are about to come or go. Returns their names."""
        others = (name.rpartition("/") for name in changing if name.endswith(".hdf5"))
        firsts = {f"{parent}/{_FIRST_EPISODE}" for parent, _, name in others if name != _FIRST_EPISODE}

        def mark(name: str) -> None:
            self._ask(lambda bucket: bucket.write(folder / name, _NOT_WHOLE))

        _in_threads(mark, marked := [name for name in firsts if name in files], lambda _: None)
        return marked

    def _earlier(self, version: Version, wanted: Iterable[Checksum]) -> dict[Checksum, Url]:
        """Where the bucket has these files already."""
        left, found = set(wanted), dict[Checksum, Url]()
        for number in [number for number in self._numbers() if number != version.number][::-1][:_COPIED_FROM]:
            same = {name: file for name, file in self._listed(number, version.path.parent).items() if file in left}
            there = self._files(self._folder(number)) if same else {}
            found |= {
                file: there[name].url for name, file in same.items() if name in there and there[name].size == file.size
            }
            left -= found.keys()
        return found

    def _listed(self, number: int, local: Path) -> dict[str, Checksum]:
        with suppress(FileNotFoundError, StoreError):
            return Version("", number, local / f"v{number}").files()
        with suppress(GoneError, ValueError, KeyError, TypeError):
            if entry := self._contents(number):
                content = json.loads(self._ask(lambda bucket: bucket.read(entry, 0, entry.size)))
                return {name: Checksum(*file) for name, file in content["content"]["files"].items()}
        return {}

    def point_at_latest(self) -> None:
        newest = next((number for number in reversed(self._numbers()) if self._contents(number)), None)
        latest = self.home / _LATEST
        self._ask(lambda bucket: bucket.write(latest, b"v%d\n" % newest) if newest else bucket.remove(latest))

    def erase(self, number: int) -> None:
        """Remove a version's objects. Its claim stays, so that its number is never reused."""
        folder = self._folder(number)

        def remove(name: str) -> None:
            self._ask(lambda bucket: bucket.remove(folder / name))

        files = self._files(folder)
        remove(CONTENTS)
        self.point_at_latest()
        marked = self._mark_incomplete(folder, files, files)
        for names in (*reversed(_in_sending_order(files.keys() - marked)[:-1]), marked):
            _in_threads(remove, names, lambda _: None)


def _in_sending_order(names: Iterable[str]) -> list[list[str]]:
    turns: dict[str | None, list[str]] = {name: [] for name in (None, *_SENT_LAST)}
    for name in names:
        turns.get(name.rpartition("/")[2], turns[None]).append(name)
    return list(turns.values())


def _in_threads(work: Callable[[str], None], names: list[str], advance: Callable[[int], None]) -> None:
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        for _ in pool.map(work, names):  # the first failure cancels what has not begun
            advance(1)
