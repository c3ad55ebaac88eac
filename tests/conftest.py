import gc
import os
import shutil
import signal

import pytest
from hypothesis import settings

from checkout import RECORDINGS, needed

os.environ.update(HF_HUB_OFFLINE="1", NO_GCE_CHECK="true", AWS_EC2_METADATA_DISABLED="true")
os.environ.update(DAGSTER_DISABLE_TELEMETRY="1")
for name in ("DAGSTER_HOME", "BAGMILL_PROJECT"):
    os.environ.pop(name, None)
# A shell's background job ignores SIGINT, and so would the servers that tests start and stop.
signal.signal(signal.SIGINT, signal.default_int_handler)

pytest.register_assert_rewrite(
    "aligned", "clocks", "lab", "official", "read_back", "training_sets", "trainers", "viewing"
)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    """Otherwise the garbage collector walks all the imported modules and collected tests again and again."""
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)


@pytest.fixture(scope="session")
def recordings():
    return needed(RECORDINGS)


@pytest.fixture(scope="session")
def published_demo(tmp_path_factory):
    """A copy of the demo's version, whose project is gone."""
    from lab import command

    folder = tmp_path_factory.mktemp("demo")
    command("demo", "project", cwd=folder)
    shutil.copytree(folder / "project/store/datasets/demo/v1", folder / "copy")
    shutil.rmtree(folder / "project")
    return folder / "copy"


@pytest.fixture
def lab(tmp_path):
    from lab import Lab

    return Lab(tmp_path)


@pytest.fixture(scope="module")
def browser():
    from browsing import chromium

    with chromium() as launched:
        yield launched


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    from servers import S3

    with S3(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture(scope="session")
def sshd(tmp_path_factory):
    from servers import Ssh

    with Ssh(tmp_path_factory.mktemp("ssh")) as server:
        yield server


@pytest.fixture
def home(tmp_path, monkeypatch):
    """With none of the developer's keys or settings, and no connection left from another test."""
    from bagmill.remote import connections

    for name in [each for each in os.environ if each.upper().startswith(("AWS_", "SSH_")) or "PROXY" in each.upper()]:
        monkeypatch.delenv(name)
    (tmp_path / "home/.ssh").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    yield tmp_path / "home"
    for url in list(connections._open):
        connections.disconnect(url)


@pytest.fixture
def s3_line(s3, home, monkeypatch):
    from servers import KEY, SECRET, Line

    line = Line(s3.port)
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{line.port}")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    yield line
    line.close()


@pytest.fixture
def hub(tmp_path):
    from hub_stand_in import serving

    with serving(tmp_path / "hf") as stand_in:
        yield stand_in


@pytest.fixture
def ssh_line(sshd, home):
    from servers import Line

    line = Line(sshd.port)
    (home / ".ssh/id_ed25519").write_bytes((sshd.folder / "user").read_bytes())
    (home / ".ssh/known_hosts").write_text(sshd.known_host(line.port))
    yield line
    line.close()


@pytest.fixture
def far(request, tmp_path, monkeypatch):
    """A project whose source is a bucket or an SFTP folder, as the test's parameter says."""
    from remote_lab import far_lab

    return far_lab(request, tmp_path, monkeypatch)
