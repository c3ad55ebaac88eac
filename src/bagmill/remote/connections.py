"""One connection to each server in each process, made anew after a failure."""

import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from bagmill.errors import needing_extra
from bagmill.remote.server import Server, UnreachableError
from bagmill.remote.urls import Url

if TYPE_CHECKING:
    from bagmill.remote.s3 import Bucket

T = TypeVar("T")

_open: dict[Url, Server] = {}
_locks: dict[Url, threading.Lock] = {}


def server_kind(url: Url) -> Callable[[Url], Server]:
    with needing_extra(url.scheme, f"{url.scheme}://"):
        if url.scheme == "s3":
            from bagmill.remote.s3 import Bucket

            return Bucket
        from bagmill.remote.sftp import SftpServer

        return SftpServer


def ask(url: Url, question: Callable[[Server], T], patience_s: float = 1) -> T:
    """Ask a server, and retry for `patience_s`. The default is enough to replace a stale connection."""
    deadline, pause_s = time.monotonic() + patience_s, 0.2
    while True:
        server = None
        try:
            with _locks.setdefault(url.server, threading.Lock()):
                server = _open[url.server] = _open.get(url.server) or server_kind(url)(url.server)
            return question(server)
        except UnreachableError:
            if server and _open.get(url.server) is server:
                disconnect(url)
            if time.monotonic() + pause_s > deadline:
                raise
        time.sleep(pause_s)
        pause_s = min(2 * pause_s, 2)


def ask_bucket(url: Url, question: Callable[["Bucket"], T], patience_s: float) -> T:
    """Like `ask`, for what only a bucket can do, such as writing."""

    def ask_server(server: Server) -> T:
        from bagmill.remote.s3 import Bucket

        assert isinstance(server, Bucket)
        return question(server)

    return ask(url, ask_server, patience_s)


def disconnect(url: Url) -> None:
    if server := _open.pop(url.server, None):
        server.close()
