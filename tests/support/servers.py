"""Real servers on loopback: SeaweedFS for S3, and OpenSSH. Each has a folder, keys and ports of its own."""

import getpass
import json
import os
import re
import signal
import socket
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

from botocore.config import Config
from botocore.session import Session

from checkout import needed
from ports import free_ports
from waiting import wait_until

KEY, SECRET = "AKIABAGMILLTESTKEY77", "plantedSecret7f3a9c1e5b"
_PARTS = ("master", "volume", "filer", "s3")
PROGRAMS = Path(os.environ.get("BAGMILL_READERS", Path.home() / ".cache/bagmill"), "servers/bin")


class Server:
    process = None

    def _launch(self, *words):
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                [*map(str, words)],
                cwd=self.folder,
                stdout=log,
                stderr=log,
                stdin=subprocess.DEVNULL,
                start_new_session=True,
            )

    def _wait(self, is_up):
        def has_started():
            assert self.process.poll() is None, (self.folder / "log").read_text()[-2000:]
            return is_up()

        wait_until(has_started)

    def stop(self):
        if self.process and self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_):
        self.stop()


class S3(Server):
    def __init__(self, folder):
        self.folder, self.weed, self.ports = folder, needed(PROGRAMS / "weed"), free_ports(8)
        self.port = self.ports[6]
        user = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
        self.client = Session().create_client(
            "s3",
            "us-east-1",
            endpoint_url=f"http://127.0.0.1:{self.port}",
            aws_access_key_id=KEY,
            aws_secret_access_key=SECRET,
            config=Config(retries={"total_max_attempts": 1}, read_timeout=30, proxies={}),
        )

    def start(self):
        names = [f"{part}.port{kind}" for part in _PARTS for kind in ("", ".grpc")]
        self._launch(
            *(self.weed, "server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.ip.bind=127.0.0.1"),
            *("-master.telemetry=false", "-s3.port.iceberg=0", "-s3.iam=false", "-s3.config=s3.json", "-dir=."),
            *("-master.volumeSizeLimitMB=64", "-volume.max=500", "-volume.minFreeSpace=0"),
            *("-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock", "-master.resumeState=false"),
            *(f"-{name}={port}" for name, port in zip(names, self.ports, strict=True)),
        )
        self._wait(self._is_up)

    def stop(self):
        super().stop()
        for part, port in zip(_PARTS, self.ports[1::2], strict=True):
            Path(f"/tmp/seaweedfs-{part}-grpc-{port}.sock").unlink(missing_ok=True)

    def _is_up(self):
        with suppress(Exception):
            with suppress(self.client.exceptions.BucketAlreadyExists, self.client.exceptions.BucketAlreadyOwnedByYou):
                self.client.create_bucket(Bucket="fleet")
            self.put("probe", b"1")
            return self.get("probe") == b"1"

    def put(self, key, content):
        self.client.put_object(Bucket="fleet", Key=key, Body=content)

    def get(self, key):
        return self.client.get_object(Bucket="fleet", Key=key)["Body"].read()

    def delete(self, key):
        self.client.delete_object(Bucket="fleet", Key=key)

    def keys(self, prefix):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket="fleet", Prefix=f"{prefix}/")
        return sorted(each["Key"][len(prefix) + 1 :] for page in pages for each in page.get("Contents", ()))

    def mirror(self, folder, prefix):
        """Put what is new or changed."""
        there = set(self.keys(prefix))
        for path in (each for each in sorted(folder.rglob("*")) if each.is_file()):
            name = path.relative_to(folder).as_posix()
            if name not in there or self.get(f"{prefix}/{name}") != path.read_bytes():
                self.put(f"{prefix}/{name}", path.read_bytes())


class Ssh(Server):
    """It serves only SFTP, to the key in `home`."""

    def __init__(self, folder):
        self.folder, self.sshd, (self.port,) = folder, needed(Path("/usr/sbin/sshd")), free_ports(1)
        for name in ("host", "user", "other"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True)
        (folder / "config").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\n"
            "PidFile none\nStrictModes no\nUsePAM no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n"
            "DisableForwarding yes\nSubsystem sftp internal-sftp\nForceCommand internal-sftp -R\n"
        )

    def start(self):
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)  # which its service would make
        self._launch(self.sshd, "-D", "-e", "-f", self.folder / "config")
        self._wait(lambda: "Server listening" in (self.folder / "log").read_text())

    def known_host(self, port, key="host"):
        return f"[127.0.0.1]:{port} {(self.folder / f'{key}.pub').read_text()}"

    def url(self, port, path):
        return f"sftp://{getpass.getuser()}@127.0.0.1:{port}{path}"


class Line:
    """The network between bagmill and a server. It shows what passes, and can break."""

    def __init__(self, server_port):
        self._server_port, self._listener = server_port, socket.create_server(("127.0.0.1", 0))
        self.port, self._open = self._listener.getsockname()[1], []
        self.requests = []  # of HTTP: the method, the target, and whether it is a copy within the bucket
        self.received = 0
        self.state = "up"  # or "down", or "silent"
        self.on_request = lambda method, target: None
        self.on_answer = lambda data: data  # None cuts the connection
        threading.Thread(target=self._accept, daemon=True).start()

    def downloads(self):
        return [target for method, target, _ in self.requests if method == "GET" and "list-type" not in target]

    def cut(self, state="down"):
        self.state = state
        while self._open:
            _shut(self._open.pop())

    def close(self):
        self.cut()
        _shut(self._listener)

    def _accept(self):
        with suppress(OSError):
            while client := self._listener.accept()[0]:
                self._open.append(client)
                try:
                    if self.state == "down":
                        raise ConnectionError
                    if self.state == "up":
                        server = socket.create_connection(("127.0.0.1", self._server_port))
                        for ends in ((client, server, self._ask), (server, client, self._answer)):
                            ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                            threading.Thread(target=_pump, args=ends, daemon=True).start()
                except OSError:
                    _shut(client)

    def _ask(self, data):
        if found := re.match(rb"(GET|PUT|POST|HEAD|DELETE) (\S+) HTTP/1", data):
            request = found[1].decode(), found[2].decode()
            self.on_request(*request)
            if self.state != "up":
                return None
            self.requests.append((*request, b"x-amz-copy-source" in data.lower()))
        return data

    def _answer(self, data):
        self.received += len(data)
        return self.on_answer(data)


def _pump(source, target, change):
    with suppress(OSError):
        while (data := source.recv(1 << 16)) and (data := change(data)):
            target.sendall(data)
    _shut(target)
    _shut(source)


def _shut(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
    connection.close()
