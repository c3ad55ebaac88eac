"""Buckets that differ from plain S3, each played by a small server on loopback."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from bagmill.remote.files import RemoteFile
from bagmill.remote.s3 import Bucket
from bagmill.remote.server import ServerEntry
from bagmill.remote.urls import Url

pytestmark = pytest.mark.slow
URL, CONTENT, TAG = Url("s3", "fleet", "a.mcap"), b"a recording", "0123456789abcdef" * 2


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"  # for `Expect: 100-continue`

    def do_PUT(self):
        """Google Cloud Storage answers so to a checksum header that it does not know."""
        content = self.rfile.read(int(self.headers["Content-Length"]))
        if any("checksum" in name.lower() for name in self.headers):
            return self._answer(403, b"<Error><Code>SignatureDoesNotMatch</Code></Error>")
        self.server.written.append((content, self.headers["X-Amz-Content-SHA256"]))
        return self._answer(200, b"")

    def do_GET(self):
        self.server.downloads += self.command == "GET"
        self._answer(200, CONTENT)

    do_HEAD = do_GET

    def _answer(self, status, content):
        self.send_response(status)
        headers = {"Content-Length": len(content), "ETag": f'"{TAG}"'}
        for name, value in (headers | {"x-amz-server-side-encryption": self.server.encryption}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content * (self.command != "HEAD"))

    def log_message(self, *_):
        pass


@pytest.fixture
def server(home, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.written, server.downloads, server.encryption = [], 0, "AES256"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "key")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
        yield server
        server.shutdown()


def test_a_server_that_rejects_checksums_gets_signed_content(server, tmp_path):
    (tmp_path / "file").write_bytes(CONTENT)
    bucket = Bucket(URL)
    bucket.write(URL, CONTENT)
    bucket.upload(tmp_path / "file", URL, len(CONTENT))
    assert server.written == [(CONTENT, hashlib.sha256(CONTENT).hexdigest())] * 2


@pytest.mark.parametrize(("encryption", "downloads"), [("aws:kms", 1), ("aws:kms:dsse", 1), ("AES256", 2)])
def test_an_etag_that_is_no_md5_costs_a_second_download_only_without_kms(server, tmp_path, encryption, downloads):
    server.encryption = encryption
    RemoteFile(ServerEntry(URL, len(CONTENT), 0, TAG), tmp_path).download(tmp_path / "file")
    assert ((tmp_path / "file").read_bytes(), server.downloads) == (CONTENT, downloads)
