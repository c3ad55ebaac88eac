"""What needs no server: URLs in the project file, and names that S3 allows but SeaweedFS does not."""

import sys
import traceback

import pytest

from bagmill.errors import BagmillError, ProjectError
from bagmill.overview.given_paths import place
from bagmill.project.settings import ProjectFile
from bagmill.readers.discovery.servers import list_remote
from bagmill.remote import connections
from bagmill.remote.server import ServerEntry
from bagmill.remote.urls import Url
from bagmill.validation import parse

SECRET_URLS = [
    "sftp://me:planted@arm/data",
    "sftp://me:plan/planted@arm:22/data",
    "s3://KEY:ab/planted@fleet/arm",
    "s3://planted@fleet/arm",
    "s3://fleet/arm?X-Amz-Signature=planted",
    "https://fleet.invalid/arm?token=planted",
]


@pytest.mark.parametrize("url", SECRET_URLS)
def test_a_secret_in_a_url_is_refused_and_never_repeated(url):
    for text in (
        f"robots: {{arm: {{source: '{url}'}}}}",
        f"robots: {{arm: '{url}'}}",
        f"robots: {{arm: {{source: ['{url}']}}}}",
        f"robots: {{arm: {{source: '{url}', source: '{url}'}}}}",
        f"robots: {{}}\nprofiles: {{}}\ndatasets: {{all: {{formats: hdf5, publish: '{url}'}}}}",
    ):
        with pytest.raises(ProjectError, match=r"line \d") as caught:
            parse(ProjectFile, text.encode(), "bagmill.yaml")
        assert "planted" not in "".join(traceback.format_exception(caught.value))
        assert caught.value.__context__ is None
    with pytest.raises(BagmillError, match="holds a password") as caught:
        place(url)
    assert "planted" not in str(caught.value)


@pytest.mark.parametrize("url", ["gs://fleet/arm", "s3://", "sftp://-o/x", "sftp://arm:99999/x", "s3://fleet/a/../b"])
def test_a_wrong_url_is_shown_the_right_form(lab, url):
    lab.robot["source"] = url
    with pytest.raises(ProjectError, match=r"robots.arm.source: .* s3://BUCKET/PREFIX or sftp://USER@HOST/PATH"):
        lab.stages()


@pytest.mark.parametrize("url", ["sftp://me@arm:2222/day@noon/", "sftp://[::1]/~/bags", "s3://fleet", "s3://fleet/a:b"])
def test_a_url_is_taken_as_it_is_written(url):
    assert str(place(url)).rstrip("/") == url.rstrip("/")


@pytest.mark.parametrize(("extra", "library"), [("s3", "s3fs"), ("sftp", "asyncssh")])
def test_a_missing_extra_is_named(lab, monkeypatch, extra, library):
    monkeypatch.setitem(sys.modules, library, None)
    monkeypatch.delitem(sys.modules, f"bagmill.remote.{extra}", raising=False)
    lab.robot["source"] = f"{extra}://127.0.0.1/arm"
    with pytest.raises(ProjectError, match=rf"pip install 'bagmill\[{extra}\]'"):
        lab.stages()


def test_no_key_becomes_a_path(monkeypatch):
    source = Url("s3", "fleet", "arm")
    keys = ["../up.mcap", "a/../../up.mcap", "./a.mcap", "folder.mcap/", "/root.mcap", "a//b.mcap", "nul\0.mcap"]

    class Listed:
        def walk(self, url, problems):
            return [ServerEntry(source / key, 9, 0, "tag") for key in [*keys, "x" * 300 + ".mcap"]]

    monkeypatch.setitem(connections._open, source.server, Listed())
    listing = list_remote(source)
    assert [[file.name for file in each.files] for each in listing.captures] == [["root.mcap"], ["b.mcap"]]
    assert sorted(name[:7] for name in listing.refused) == ["nul\\x00", "xxxxxxx"]
