"""What is asked of a bucket or a robot, and how it can fail."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from bagmill.remote.urls import Url

ANSWER_WITHIN_S = 15


class RemoteError(OSError):
    """Its message quotes neither the server nor a library, since they may repeat a credential."""


class RefusedError(RemoteError):
    """Asking again would not help."""


class UnreachableError(RemoteError):
    """The server does not answer, or cannot serve just now."""


class GoneError(FileNotFoundError):
    """A file is no longer as it was listed."""

    @classmethod
    def at(cls, url: Url) -> "GoneError":
        return cls(f"{url} has changed or is gone")


class ServerEntry(NamedTuple):
    url: Url
    size: int
    modified_s: int
    tag: str = ""  # S3's ETag


@dataclass
class SpecialPaths:
    """What a walk over a robot's disk meets besides plain files. A bucket has none of it."""

    passed_over: dict[Url, Literal["hidden", "hidden folder", "special", "repeated folder"]] = field(
        default_factory=dict
    )
    links: dict[Url, str] = field(default_factory=dict)  # the target of each link, and the real path of the top folder


class Server(Protocol):
    def walk(self, url: Url, problems: list[str], special: SpecialPaths | None = None) -> Iterator[ServerEntry]:
        """Every file under a folder, asked for afresh. Folders that cannot be listed are added to `problems`."""

    def beside(self, url: Url, start: str) -> Iterator[ServerEntry]:
        """The files of a folder whose names begin with `start`."""

    def entry(self, url: Url) -> ServerEntry | None:
        """The file at this URL, or None if there is none."""

    def read(self, entry: ServerEntry, start: int, end: int) -> bytes: ...

    def is_encrypted(self, entry: ServerEntry) -> bool:
        """Whether the server says that the file's tag is no hash of its bytes."""

    def close(self) -> None: ...
