"""`publish` sends versions to a real S3 server."""

import os
import shutil
import subprocess
import sys
import uuid

import pytest

from bagmill.watch import find_work
from lab import Lab

pytestmark = pytest.mark.servers


@pytest.fixture
def prefix():
    return uuid.uuid4().hex


@pytest.fixture
def lab(tmp_path, s3_line, prefix):
    lab = Lab(tmp_path / "project")
    lab.dataset["publish"] = f"s3://fleet/{prefix}/"
    lab.record("a.mcap")
    return lab


@pytest.fixture
def bucket(s3, prefix):
    return lambda folder: {name: s3.get(f"{prefix}/all/{folder}/{name}") for name in s3.keys(f"{prefix}/all/{folder}")}


def local(lab, version):
    folder = lab.store / "datasets/all" / version
    return {each.relative_to(folder).as_posix(): each.read_bytes() for each in folder.rglob("*") if each.is_file()}


def written(line, version, *, copied=False):
    puts = (target for method, target, is_copy in line.requests if method == "PUT" and is_copy == copied)
    return [target.partition(f"/{version}/")[2] for target in puts if f"/{version}/" in target]


def test_the_held_out_folders_arrive_too(lab, bucket):
    lab.dataset["valid"] = 0.5
    lab.record("b.mcap")
    for name, side in ("a", "train"), ("b", "valid"):
        (lab.source / f"{name}.json").write_text(f'{{"masks": ["{side}"]}}')
    assert lab.stages().ok
    assert bucket("v1") == local(lab, "v1")
    assert {"hdf5/episode_0.hdf5", "valid/hdf5/episode_0.hdf5", "valid/lerobot/meta/stats.json"} <= bucket("v1").keys()


def test_each_version_arrives_whole_and_only_new_files_are_sent(lab, s3, s3_line, bucket, prefix):
    assert lab.stages().uploads == {"all": f"s3://fleet/{prefix}/all/v1"}
    assert bucket("v1") == local(lab, "v1")
    order = written(s3_line, "v1")
    assert order[-1] == "contents.json"
    assert order.index("lerobot/meta/info.json") > max(n for n, each in enumerate(order) if each.endswith(".mp4"))
    assert s3_line.requests[-1][1].endswith("/all/latest")

    lab.record("b.mcap")
    lab.stages()
    assert bucket("v2") == local(lab, "v2")
    order = [target.partition("/v2/")[2] for method, target, _ in s3_line.requests if method == "PUT"]
    order.remove("hdf5/episode_0.hdf5")  # the text that stands in for it
    first_opened = ["hdf5/episode_0.hdf5", "hdf5/bagmill.json", "lerobot/meta/info.json", "manifest.parquet"]
    assert sorted(first_opened, key=order.index) == first_opened
    assert order.index("hdf5/episode_0.hdf5") > max(
        n for n, each in enumerate(order) if each.endswith(("1.hdf5", "mp4"))
    )
    assert s3.get(f"{prefix}/all/latest") == b"v2\n"
    old = {name for name, content in local(lab, "v2").items() if content in local(lab, "v1").values()}
    assert len(old) >= 2
    assert set(written(s3_line, "v2", copied=True)) == old
    assert set(written(s3_line, "v2")) == local(lab, "v2").keys() - old | {"hdf5/episode_0.hdf5"}

    s3_line.requests.clear()
    shutil.rmtree(lab.store / "derived")
    assert lab.stages().uploads == {"all": f"s3://fleet/{prefix}/all/v2"}
    assert s3_line.requests == []

    assert lab.mill.verify().faults == []
    s3.delete(f"{prefix}/all/v1/hdf5/episode_0.hdf5")
    assert [each.path for each in lab.mill.verify().faults] == [f"s3://fleet/{prefix}/all/v1/hdf5/episode_0.hdf5"]
    assert lab.stages().ok
    assert bucket("v1") == local(lab, "v1")
    assert s3.get(f"{prefix}/all/latest") == b"v2\n"
    assert lab.mill.status().up_to_date


def test_a_bucket_that_was_away_is_caught_up(lab, s3_line, bucket, prefix):
    s3_line.cut()
    lab.dataset["keep"] = 1
    done = lab.command("run", code=1)
    assert "v1 published" in done.stdout
    assert "does not answer" in done.stderr
    lab.record("b.mcap")
    assert lab.stages().try_again
    assert "still lacks v1, v2" in lab.mill.status().datasets["all"]
    assert "stays until it is in" in lab.mill.gc().notes[0]
    s3_line.cut("up")
    assert lab.stages().ok
    assert [bucket(each) for each in ("v1", "v2")] == [local(lab, each) for each in ("v1", "v2")]
    assert "leaves the copies" in lab.mill.gc().notes[0]
    assert lab.versions() == ["v2"]
    assert "contents.json" in bucket("v1")


def test_a_killed_upload_shows_no_version_and_resumes(lab, s3, s3_line, bucket, prefix):
    lab.save()

    def kill(method, target):
        if method == "PUT" and target.endswith("/meta/info.json"):
            process.kill()
            s3_line.cut()

    s3_line.on_request = kill
    process = subprocess.Popen([sys.executable, "-m", "bagmill", "run"], cwd=lab.root)
    assert process.wait() == -9
    before = bucket("v1")
    assert "hdf5/episode_0.hdf5" in before
    assert not {"contents.json", "lerobot/meta/info.json"} & before.keys()
    assert "latest" not in s3.keys(f"{prefix}/all")

    s3_line.on_request = lambda *_: None
    s3_line.cut("up")
    s3_line.requests.clear()
    assert f"  s3://fleet/{prefix}/all/v1/\n" in lab.command("run").stdout
    assert bucket("v1") == local(lab, "v1")
    assert not before.keys() & set(written(s3_line, "v1"))


def test_the_episodes_of_a_half_sent_version_cannot_be_taken_for_all(lab, s3, s3_line, bucket, prefix):
    lab.dataset["formats"] = ["hdf5"]
    lab.record("b.mcap")
    lab.record("c.mcap")
    firsts = []

    def look(method, target):
        if method in ("PUT", "DELETE") and target.endswith(("episode_1.hdf5", "episode_2.hdf5")):
            firsts.append(s3.get(f"{prefix}/all/v1/hdf5/episode_0.hdf5")[:26])

    s3_line.on_request = look
    assert lab.stages().ok
    assert bucket("v1") == local(lab, "v1")
    lab.mill.forget("a.mcap", lambda _: True)
    assert (firsts, bucket("v1")) == ([b"This version is incomplete"] * 4, {})


def test_a_file_of_many_parts_arrives_whole(s3, s3_line, tmp_path, prefix, monkeypatch):
    from bagmill.remote.s3 import Bucket
    from bagmill.remote.urls import Url

    monkeypatch.setattr("bagmill.remote.s3._PART", 5 << 20)
    (tmp_path / "large").write_bytes(content := os.urandom(11 << 20))
    url = Url("s3", "fleet", f"{prefix}/large")
    Bucket(url).upload(tmp_path / "large", url, len(content))
    assert s3.get(url.path) == content
    assert sum("partNumber" in target for _, target, _ in s3_line.requests) == 3


def test_two_stores_never_mix(lab, tmp_path, s3, bucket, prefix):
    lab.dataset["formats"] = ["hdf5"]
    lab.stages()
    shutil.copytree(lab.root, tmp_path / "twin", symlinks=True)
    lab.record("b.mcap")
    lab.stages()
    before = s3.keys(prefix)
    for name in ("twin", "stranger"):
        other = Lab(tmp_path / name, formats=["hdf5"])
        other.dataset["publish"] = lab.dataset["publish"]
        other.record("c.mcap", day=9)
        other.stages()
        other.record("d.mcap", day=10)
        report = other.stages()
        assert not report.ok
        assert all("this store did not put there" in why for why in report.upload_failures.values())
        assert other.mill.forget("c.mcap", lambda _: True).left == {}
        assert s3.keys(prefix) == before
    assert bucket("v2") == local(lab, "v2")

    s3.put(f"{prefix}-by-hand/all/v7/notes.txt", b"mine")
    lab.dataset["publish"] = f"s3://fleet/{prefix}-by-hand"
    assert "holds a v7" in next(iter(lab.stages().upload_failures.values()))


def test_a_damaged_file_is_not_sent(lab, bucket):
    url = lab.dataset.pop("publish")
    lab.stages()
    (path := lab.latest() / "hdf5/episode_0.hdf5").chmod(0o644)
    path.write_bytes(path.read_bytes()[::-1])
    lab.dataset["publish"] = url
    assert "is damaged, and so is not sent" in next(iter(lab.stages().upload_failures.values()))
    assert not {"contents.json", "hdf5/episode_0.hdf5"} & bucket("v1").keys()


def test_forget_erases_the_buckets_copies_also_of_versions_that_were_given_up(lab, s3, s3_line, bucket, prefix):
    lab.dataset.update(formats=["hdf5"], keep=1)
    lab.stages()
    for name in ("b.mcap", "c.mcap"):
        lab.record(name)
        lab.stages()
    lab.mill.gc()
    erased = lab.mill.forget("b.mcap", lambda _: True)
    assert (erased.uploads, erased.left) == ([f"s3://fleet/{prefix}/all/v{n}" for n in (2, 3)], {})
    assert bucket("v2") == bucket("v3") == {}
    assert s3.get(f"{prefix}/all/latest") == b"v1\n"
    assert lab.stages().ok
    assert bucket("v4") == local(lab, "v4")
    assert sorted(written(s3_line, "v4", copied=True)) == ["hdf5/adapter.json", "hdf5/episode_0.hdf5"]

    s3_line.cut()
    del lab.dataset["publish"]
    assert "still in their bucket" in lab.command("forget", "a.mcap", "--yes", code=1).stderr
    assert not lab.stages().ok
    s3_line.cut("up")
    assert lab.stages().ok
    assert [name for name in s3.keys(f"{prefix}/all") if not name.startswith(".claims/")] == []
    assert find_work(lab.mill.settings())[0] is None
    assert lab.mill.verify().faults == []
