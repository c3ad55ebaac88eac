"""Files and folders on a server, as they were listed. A file is read in ranges, or downloaded whole."""

import hashlib
import io
import re
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO, TypeVar
from urllib.parse import quote, unquote

from bagmill.heartbeat import beat
from bagmill.remote.connections import ask
from bagmill.remote.server import GoneError, RefusedError, Server, ServerEntry, UnreachableError
from bagmill.remote.urls import Url

T = TypeVar("T")

# How long a transfer waits for its server. A bucket comes back soon, and a robot may be off for the night.
PATIENCE_S = {"s3": 60.0, "sftp": 10.0}
_SMALLEST_READ, _LARGEST_READ = 1 << 16, 1 << 24
_QUICK_S = 1


@dataclass(frozen=True, slots=True)
class RemoteFile:
    entry: ServerEntry
    scratch: Path | None = None  # the run's scratch folder; only a transfer that has one waits for its server

    @classmethod
    def of(cls, url: str, signature: str) -> "RemoteFile":
        size, modified_ns, tag = signature.split(":")
        return cls(ServerEntry(Url.of(url), int(size), int(modified_ns) // 10**9, unquote(tag)))

    @property
    def quoted_tag(self) -> str:
        """The ETag without the spaces and colons that separate a signature's fields."""
        return quote(self.entry.tag)

    @property
    def name(self) -> str:
        return self.entry.url.name

    @property
    def suffix(self) -> str:
        return self.absolute().suffix

    @property
    def parent(self) -> "RemoteFolder":
        return RemoteFolder(self.entry.url.parent, {self.name: self.entry})

    def absolute(self) -> PurePosixPath:
        return PurePosixPath(self.entry.url.host, *self.entry.url.path.split("/"))

    def open(self, _mode: str = "rb") -> BinaryIO:
        return io.BufferedReader(_RangeReader(self))

    def __str__(self) -> str:
        return str(self.entry.url)

    def download(self, target: Path | None) -> tuple[int, str]:
        """Download the file, and return its size and SHA-256. With no target it is only hashed."""
        earlier_hashes = set()
        for _ in range(3):
            sha256, md5 = hashlib.sha256(), hashlib.md5(usedforsecurity=False)
            with self.open() as reader, target.open("wb") if target else io.BytesIO() as writer:
                while block := reader.read(1 << 20):
                    sha256.update(block)
                    md5.update(block)
                    beat()
                    writer.write(block if target else b"")
            # S3 checks the ETag with each request. SFTP cannot, so the file's state is checked afterwards.
            if not self.entry.tag and self.ask(lambda server: server.entry(self.entry.url)) != self.entry:
                raise GoneError.at(self.entry.url)
            # An ETag of this form is the MD5, unless the object is encrypted. If it differs for no stated reason,
            # two transfers must agree.
            differs = re.fullmatch(r"[0-9a-f]{32}", self.entry.tag) and md5.hexdigest() != self.entry.tag
            if (
                not differs
                or sha256.digest() in earlier_hashes
                or self.ask(lambda server: server.is_encrypted(self.entry))
            ):
                return self.entry.size, sha256.hexdigest()
            earlier_hashes.add(sha256.digest())
        raise RefusedError(f"{self} arrived with other bytes each time")

    def ask(self, question: Callable[[Server], T]) -> T:
        url = self.entry.url
        if self.scratch is None:
            return ask(url, question)
        # Once a task has given up on a server, the run's other tasks do not wait for it again.
        given_up = self.scratch / f"away-{hashlib.sha256(str(url.server).encode()).hexdigest()[:16]}"
        if given_up.exists():
            raise UnreachableError(given_up.read_text() or f"{url.server} does not answer")
        try:
            return ask(url, question, PATIENCE_S[url.scheme])
        except UnreachableError as error:
            try:
                ask(url, lambda server: server.entry(url), 0)
            except UnreachableError:
                given_up.write_text(str(error))
                raise error from None
            raise RefusedError(f"{url} cannot be read, though its server is there: {error}") from None


@dataclass(frozen=True)
class RemoteFolder:
    """A folder as it was listed, in which the readers of a set can find its files."""

    url: Url
    entries: Mapping[str, ServerEntry]  # by path under `url`
    prefix: str = ""  # the subfolder of `url` that this is, with a slash at its end
    links: Mapping[str, str] = field(default_factory=dict)  # by path under `url`, each link's target

    def __truediv__(self, name: str) -> RemoteFile:
        if entry := self.entries.get(self.prefix + name):
            return RemoteFile(entry)
        raise FileNotFoundError(f"{self}/{name} was not listed")

    def subfolder(self, name: str) -> "RemoteFolder":
        return replace(self, prefix=f"{self.prefix}{name.removesuffix('/')}/") if name else self

    def real(self, name: str) -> PurePosixPath:
        """A file's path on the server, with every link followed."""
        parts = (self.prefix + name).split("/")
        end = next((end for end in range(len(parts), 0, -1) if "/".join(parts[:end]) in self.links), 0)
        return PurePosixPath(self.links.get("/".join(parts[:end]), "/"), *parts[end:])

    def absolute(self) -> PurePosixPath:
        return PurePosixPath(str(self))

    def only(self, names: Iterable[str]) -> "RemoteFolder":
        """The folder with only these files, which is small enough to send to a worker."""
        return RemoteFolder(
            self.url, {self.prefix + name: self.entries[self.prefix + name] for name in names}, self.prefix
        )

    def __str__(self) -> str:
        return str(self.url / self.prefix).rstrip("/")


@lru_cache(maxsize=64)
def _cached_block(entry: ServerEntry, start: int) -> bytes:
    """Listing opens a file several times, and reads the same blocks at its two ends."""
    return ask(entry.url, lambda server: server.read(entry, start, min(entry.size, start + _SMALLEST_READ)))


class _RangeReader(io.RawIOBase):
    """Asks for small ranges at first, and for larger ones while reading is sequential and the link is quick.

    fsspec's files read ahead by a fixed size, which on a slow link would outlast a request's time limit.
    """

    def __init__(self, file: RemoteFile) -> None:
        self._file, self._size = file, file.entry.size
        self._position, self._ahead = 0, _SMALLEST_READ
        self._blocks: list[tuple[int, bytes]] = []  # the last two, since readers go back and forth to the index

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0, /) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any, /) -> int:
        if self._position >= self._size:
            return 0
        held = ((start, block) for start, block in self._blocks if 0 <= self._position - start < len(block))
        start, block = next(held, None) or self._fetch()
        part = memoryview(block)[self._position - start :][: len(buffer)]
        buffer[: len(part)] = part
        self._position += len(part)
        return len(part)

    def _fetch(self) -> tuple[int, bytes]:
        is_sequential = any(start + len(block) == self._position for start, block in self._blocks)
        start = self._position if is_sequential else max(0, min(self._position, self._size - _SMALLEST_READ))

        def read(server: Server) -> bytes:
            # If this fails, the next try asks for little.
            ahead, self._ahead, began = (
                self._ahead if is_sequential else _SMALLEST_READ,
                _SMALLEST_READ,
                time.monotonic(),
            )
            block = server.read(self._file.entry, start, min(self._size, start + ahead))
            self._ahead = (
                min(_LARGEST_READ, 4 * ahead)
                if time.monotonic() - began < _QUICK_S
                else max(_SMALLEST_READ, ahead // 2)
            )
            return block

        block = self._file.ask(read) if is_sequential or self._file.scratch else _cached_block(self._file.entry, start)
        if start + len(block) <= self._position:
            raise GoneError.at(self._file.entry.url)
        self._blocks = [*self._blocks[-1:], (start, block)]
        return start, block
