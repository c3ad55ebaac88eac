"""Ports for servers that must be told theirs."""

import itertools
import os
import socket
from contextlib import suppress

# Below those that the kernel hands out, and apart for each test process, so that none is taken before its server is up.
_candidates = itertools.count(20_000 + 200 * int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]))


def free_ports(count):
    found = []
    while len(found) < count:
        with suppress(OSError), socket.create_server(("127.0.0.1", port := next(_candidates))):
            found.append(port)
    return found
