"""Serves the viewer on loopback."""

import os
import signal
import socket
from collections.abc import Callable
from contextlib import closing, suppress

import uvicorn

from bagmill.errors import BagmillError
from bagmill.project.load import Project
from bagmill.viewer.conditions import Conditions
from bagmill.viewer.guard import Guard
from bagmill.viewer.live_status import LiveStatus
from bagmill.viewer.routes import Viewer, application


def serve(project: Project, port: int, on_start: Callable[[str], None]) -> None:
    """Serve until interrupted. `on_start` is told the address; port 0 takes any that is free."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise BagmillError(
            f"Port {port} cannot be used ({os.strerror(error.errno or 0)}). Choose another with --port."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that downloaded captures are removed
    with (
        listener,
        closing(Conditions()) as conditions,
        closing(LiveStatus(project.root)) as status,
        suppress(KeyboardInterrupt),
    ):
        viewer = Viewer(project, conditions, status)
        viewer.catalog.now()
        config = uvicorn.Config(
            Guard(application(viewer)),
            log_level="warning",
            lifespan="off",
            ws="none",
            proxy_headers=False,
            timeout_graceful_shutdown=2,
        )
        on_start(f"http://127.0.0.1:{listener.getsockname()[1]}")
        uvicorn.Server(config).run([listener])
