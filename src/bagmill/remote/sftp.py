"""A robot, through sshfs. The login, keys and known hosts come from ~/.ssh and the agent, and nothing prompts."""

import os
import stat
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import asyncssh
from fsspec.asyn import sync
from sshfs import SSHFileSystem

from bagmill.remote.server import ANSWER_WITHIN_S, GoneError, RefusedError, ServerEntry, SpecialPaths, UnreachableError
from bagmill.remote.urls import LOGIN, Url

T = TypeVar("T")

_NAMES_AT_ONCE = 500


class SftpServer:
    """Every request has a time limit, which sshfs's own files and listings lack."""

    def __init__(self, url: Url) -> None:
        login = LOGIN.fullmatch(url.host)
        assert login
        host, account = (
            login["host"].strip("[]"),
            {"username": login["user"] or (), "port": int(login["port"] or 0) or ()},
        )
        with _translated(url):
            # Left to themselves, sshfs trusts any host, and asyncssh does under `UserKnownHostsFile none`.
            hosts_files: Any = asyncssh.SSHClientConnectionOptions(
                host=host, config=(), client_keys=None, **account
            ).known_hosts
            self._fs = SSHFileSystem(
                host,
                **account,
                known_hosts=[str(path) for name in hosts_files or () if (path := Path(name).expanduser()).is_file()],
                preferred_auth="publickey",
                ignore_encrypted=True,
                agent_forwarding=False,
                connect_timeout=ANSWER_WITHIN_S,
                keepalive_interval=ANSWER_WITHIN_S,
                skip_instance_cache=True,
            )
        self._sftp: asyncssh.SFTPClient = self._call(
            url, lambda: self._fs.client.start_sftp_client(path_errors="surrogateescape")
        )

    def close(self) -> None:
        self._fs.loop.call_soon_threadsafe(self._fs.client.abort)

    def _call(self, url: Url, request: Callable[[], Awaitable[T]]) -> T:
        async def answer() -> T:
            return await request()

        with _translated(url):
            result: T = sync(self._fs.loop, answer, timeout=ANSWER_WITHIN_S)
        return result

    def walk(self, url: Url, problems: list[str], special: SpecialPaths | None = None) -> Iterator[ServerEntry]:
        pending, visited = [(url, self._real(url))], set()
        special = special or SpecialPaths()
        special.links[url] = pending[0][1]
        while pending:
            folder, real = pending.pop()
            if real in visited:
                special.passed_over[folder] = "repeated folder"
                continue
            visited.add(real)
            try:
                for child, attributes, is_link in self._children(folder, ""):
                    is_folder = stat.S_ISDIR(attributes.permissions or 0)
                    if child.name.startswith(".") and child.name not in (".zgroup", ".zarray", ".zattrs"):  # Zarr's
                        special.passed_over[child] = "hidden folder" if is_folder else "hidden"
                    elif not is_folder and not _entry(child, attributes):
                        special.passed_over[child] = "special"
                    else:
                        if is_link:
                            special.links[child] = self._real(child)
                        if entry := _entry(child, attributes):
                            yield entry
                        else:
                            # Links go last, so that a folder is listed under its own name.
                            place = child, special.links.get(child, f"{real.rstrip('/')}/{child.name}")
                            pending.insert(0 if is_link else len(pending), place)
            except UnreachableError:
                raise
            except OSError as error:
                if folder == url or not (isinstance(error, GoneError) or folder.name == "lost+found"):
                    problems.append(_missing(folder) if isinstance(error, GoneError) else str(error))

    def _real(self, url: Url) -> str:
        try:
            return str(self._call(url, lambda: self._sftp.realpath(_path(url))))
        except GoneError:
            return _path(url)

    def beside(self, url: Url, start: str) -> Iterator[ServerEntry]:
        return filter(None, (_entry(child, attributes) for child, attributes, _ in self._children(url, start)))

    def _children(self, folder: Url, start: str) -> Iterator[tuple[Url, asyncssh.SFTPAttrs, bool]]:
        names, listed = self._sftp.scandir(_path(folder)), list[Any]()

        async def more() -> bool:
            async for item in names:
                listed.append(item)
                if len(listed) % _NAMES_AT_ONCE == 0:
                    return True
            return False

        while self._call(folder, more):
            pass
        for name, attributes in sorted(((str(item.filename), item.attrs) for item in listed), key=lambda item: item[0]):
            if name not in ("", ".", "..") and name.startswith(start) and "/" not in name:
                is_link = stat.S_ISLNK(attributes.permissions or 0) and not name.startswith(".")
                yield folder / name, (self._stat(folder / name) if is_link else None) or attributes, is_link

    def _stat(self, url: Url) -> asyncssh.SFTPAttrs | None:
        try:
            return self._call(url, lambda: self._sftp.stat(_path(url)))
        except GoneError:
            return None

    def entry(self, url: Url) -> ServerEntry | None:
        return _entry(url, attributes) if (attributes := self._stat(url)) else None

    def is_encrypted(self, entry: ServerEntry) -> bool:
        return False

    def read(self, entry: ServerEntry, start: int, end: int) -> bytes:
        async def get() -> Any:
            async with self._sftp.open(_path(entry.url), "rb") as file:
                return await file.read(end - start, start)

        if not (content := self._call(entry.url, get)):
            raise GoneError.at(entry.url)
        return bytes(content)


def _path(url: Url) -> str:
    """As with curl, a path is absolute unless it begins with ~."""
    return f".{url.path[1:]}" if url.path.partition("/")[0] == "~" else f"/{url.path}"


def _entry(url: Url, attributes: asyncssh.SFTPAttrs) -> ServerEntry | None:
    return (
        ServerEntry(url, attributes.size or 0, attributes.mtime or 0)
        if stat.S_ISREG(attributes.permissions or 0)
        else None
    )


def _missing(url: Url) -> str:
    return f"{url} does not exist; a path under the home folder begins with /~/"


@contextmanager
def _translated(url: Url) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise _as_remote_error(error, url) from None


def _as_remote_error(error: Exception, url: Url) -> OSError:
    login = LOGIN.fullmatch(url.host)
    assert login
    host, port = login["host"].strip("[]"), login["port"]
    ssh = f"ssh {f'-p {port} ' if port else ''}{login['user'] + '@' if login['user'] else ''}{host}"
    if isinstance(error, asyncssh.HostKeyNotVerifiable | asyncssh.KeyExchangeFailed):
        known_as = f"'[{host}]:{port}'" if port and port != "22" else host
        return RefusedError(
            f"the host key of {url.server} is unknown or has changed, so it is refused. Run `{ssh}` once, and compare "
            f"the fingerprint with the robot's. If the robot was reinstalled, first run `ssh-keygen -R {known_as}`"
        )
    if isinstance(error, PermissionError) and isinstance(error.__cause__, asyncssh.PermissionDenied):
        return RefusedError(
            f"{url.server} accepts none of the ssh keys, and bagmill asks for no password. "
            f"Make `{ssh}` work without one, with `ssh-copy-id` or `ssh-add`"
        )
    if isinstance(error, asyncssh.SFTPNoSuchFile | asyncssh.SFTPNoSuchPath):
        return GoneError.at(url)
    if isinstance(error, asyncssh.SFTPPermissionDenied | asyncssh.SFTPFailure):
        why = "permission denied" if isinstance(error, asyncssh.SFTPPermissionDenied) else "the robot reports a failure"
        return RefusedError(f"{url} cannot be read ({why})")
    if isinstance(error, ValueError | FileNotFoundError | PermissionError):
        return RefusedError(f"the ssh settings cannot be used for {url.server} ({type(error).__name__}). Check ~/.ssh")
    number = error.errno if isinstance(error, OSError) else None
    why = os.strerror(number) if number and number > 0 else "unknown host" if number else type(error).__name__
    return UnreachableError(f"{url.server} does not answer ({why})")
