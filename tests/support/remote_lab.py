"""A project whose source is on a real server."""

import uuid

import pytest

from bagmill.remote import connections
from bagmill.remote.urls import Url
from lab import Lab

either = pytest.mark.parametrize("far", ["s3", "sftp"], indirect=True)
on_s3 = pytest.mark.parametrize("far", ["s3"], indirect=True)
on_sftp = pytest.mark.parametrize("far", ["sftp"], indirect=True)


class Far(Lab):
    """Its `source` folder is served by OpenSSH, or is copied to a bucket by `push`."""

    s3 = None

    def push(self):
        if self.s3:
            self.s3.mirror(self.source, self.prefix)
        return self

    def remove(self, name):
        (self.source / name).unlink()
        if self.s3:
            self.s3.delete(f"{self.prefix}/{name}")

    def rows(self):
        return self.episodes().select("capture_name", "steps", "partial").sort("capture_name").rows()


def far_lab(request, tmp_path, monkeypatch):
    lab = Far(tmp_path / "project", formats=["hdf5"])
    if request.param == "s3":
        lab.s3, lab.line, lab.prefix = *map(request.getfixturevalue, ("s3", "s3_line")), uuid.uuid4().hex
        lab.robot["source"] = f"s3://fleet/{lab.prefix}"
    else:
        lab.sshd, lab.line = map(request.getfixturevalue, ("sshd", "ssh_line"))
        lab.robot["source"] = lab.sshd.url(lab.line.port, lab.source)
    # Every read of a remote file's bytes in this process, whatever the protocol.
    lab.reads, kind = [], connections.server_kind(Url.of(lab.robot["source"]))
    read = kind.read
    monkeypatch.setattr(kind, "read", lambda self, *what: lab.reads.append(what[0].url.name) or read(self, *what))
    return lab
