"""What holds for a folder holds for a bucket and for a robot behind OpenSSH."""

import json
import os
import shutil
import subprocess
import threading
import time

import pytest

import rig
from bagmill.overview.given_paths import captures_at, place
from bagmill.remote import cache, connections, files
from bagmill.remote.urls import Url
from bagmill.watch import find_work
from containers import write_metadata, write_splits
from dask_cluster import DaskCluster, published
from lab import Lab, command
from remote_lab import either, on_s3, on_sftp
from servers import KEY, SECRET

pytestmark = pytest.mark.servers
MESSAGES = rig.Rig(seconds=2).messages()


def archived(lab):
    return {each.name: each.read_bytes() for each in lab.store.glob("raw/*/*/*")}


@either
def test_every_kind_of_bag_gives_what_a_folder_gives_and_is_fetched_once(far, tmp_path, monkeypatch):
    monkeypatch.setattr("bagmill.remote.s3.PAGE", 4)
    for day, (folder, pattern) in enumerate(
        [("sql", "sql_{}.db3"), ("day/packed", "packed_{}.mcap.zstd"), ("old", "split_{}.bag")]
    ):
        parts = write_splits(far.source / folder, pattern, rig.Rig(start_ns=rig.MARCH + (day + 1) * rig.DAY).messages())
        if folder != "old":
            write_metadata(far.source / folder, (part.name for part in parts))
    for name in ("take_1.mcap", "take_2.mcap", "what? #1 %41 é.mcap", "theirs_1.mcap", "theirs_2.mcap", ".part.mcap"):
        far.record(name)
    shutil.copy(far.source / "take_1.mcap", far.source / "the same.mcap")
    (far.source / "take_2.json").write_text('{"task": "pour"}')
    far.robot["exclude"] = "theirs*"
    near = Lab(tmp_path / "near", formats=["hdf5"])
    near.robot.update(source=str(far.source), exclude="theirs*")
    assert len(far.push().mill.status().new) == 7
    assert near.stages().ok
    assert far.stages().ok
    assert len(far.episodes()) == 6
    assert far.episodes().equals(near.episodes())
    assert archived(far) == archived(near)
    assert not [name for name in far.reads if name.startswith("theirs")]

    far.reads.clear()
    assert find_work(far.mill.settings())[0] is None
    assert far.mill.status().up_to_date
    before = far.inodes()
    assert far.stages().datasets["all"].status == "unchanged"
    assert (far.reads, far.inodes()) == ([], before)
    far.wipe_disposable()
    assert far.stages().datasets["all"].status == "unchanged"
    assert far.reads == ["take_2.json"]

    far.mill.forget("take_1.mcap", lambda _: True)
    (far.source / "sql.yaml").write_text("task: stack")
    far.push().reads.clear()
    assert find_work(far.mill.settings())[0]
    assert far.stages().ok
    assert far.reads == ["sql.yaml"]
    assert dict(far.episodes().drop_nulls("task").select("capture_name", "task").rows()) == {
        "sql": "stack",
        "take_2.mcap": "pour",
    }
    assert len(far.episodes()) == 5
    assert far.mill.verify().faults == []


@either
def test_half_a_file_waits_is_salvaged_and_is_then_superseded(far):
    whole = (path := far.record("a.mcap", seconds=6)).read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    assert far.push().stages().waiting == ["arm/a.mcap"]
    far.reads.clear()
    assert find_work(far.mill.settings())[0] is None
    assert far.reads == []
    far.robot["settle_s"] = 0
    far.stages()
    (first,) = far.episodes().to_dicts()
    assert first["partial"]
    del far.robot["settle_s"]
    path.write_bytes(whole)
    assert "the captures changed" in find_work(far.push().mill.settings())[0]
    far.stages()
    assert far.episodes().select("episode_id", "partial").rows() == [(first["episode_id"], False)]


@either
def test_splits_that_come_one_by_one_are_each_fetched_once(far, tmp_path, monkeypatch):
    downloads, download = [], files.RemoteFile.download
    monkeypatch.setattr(
        files.RemoteFile, "download", lambda self, to: downloads.append(self.name) or download(self, to)
    )
    parts = write_splits(tmp_path / "run", "run_{}.mcap", MESSAGES)
    write_metadata(tmp_path / "run", (part.name for part in parts))
    (far.source / "run").mkdir()
    far.robot["settle_s"], names = 0, [*(part.name for part in parts), "metadata.yaml"]
    for name in names:
        shutil.copy(tmp_path / "run" / name, far.source / "run")
        far.push().stages()
    assert downloads == names
    assert [(name, partial) for name, _, partial in far.rows()] == [("run", False)]
    assert archived(far) == {name: (tmp_path / "run" / name).read_bytes() for name in names}


@on_sftp
def test_a_robots_wrong_clock_and_odd_folders_hold_nothing_up(far):
    path = far.record("day/a.mcap", seconds=4)
    path.write_bytes(path.read_bytes()[:-2000])
    os.utime(path, (time.time() + 10**8,) * 2)
    (far.source / "day/loop").symlink_to(far.source)
    (far.source / "dangling.mcap").symlink_to("nowhere")
    os.mkfifo(far.source / "pipe.mcap")
    far.robot["settle_s"] = 0.2
    report = far.stages()
    assert (report.waiting, report.try_again, report.unreachable) == (["arm/day/a.mcap"], True, {})
    time.sleep(0.2)
    assert far.stages().archived == 1


@either
def test_a_broken_transfer_goes_on_where_it_broke(far):
    path = far.record("a.mcap", seconds=10, encoding="rgb8")
    path.write_bytes(content := path.read_bytes() + os.urandom(1_500_000))
    far.robot["settle_s"], cuts = 0, [300_000, 900_000]
    far.line.on_answer = lambda data: None if cuts and far.line.received > cuts[0] and cuts.pop(0) else data
    far.push().stages()
    assert not cuts
    assert archived(far) == {"a.mcap": content}
    assert far.line.received < 1.7 * len(content)


@on_s3
def test_bytes_that_change_on_the_way_are_fetched_again(far):
    far.s3.put(f"{far.prefix}/a.mcap", content := b"a" * 200_000)
    far.robot["settle_s"], flips = 0, [1]
    far.line.on_answer = lambda data: data[:-1] + b"b" if flips and data.endswith(b"a" * 9) and flips.pop() else data
    far.stages()
    assert not flips
    assert archived(far) == {"a.mcap": content}


@either
def test_a_file_that_changes_while_it_is_read_is_left_for_later(far, monkeypatch):
    (path := far.source / "a.mcap").write_bytes(b"a" * 300_000)
    far.robot["settle_s"], kind = 0, connections.server_kind(Url.of(far.robot["source"]))
    read = kind.read

    def rewriting(self, entry, start, end):
        if start and path.read_bytes()[:1] == b"a":
            path.write_bytes(b"b" * 300_000)
            os.utime(path, (time.time() - 9,) * 2)
            far.push()
        return read(self, entry, start, end)

    monkeypatch.setattr(kind, "read", rewriting)
    report = far.push().stages()
    assert (report.waiting, report.failures, archived(far)) == (["arm/a.mcap"], {}, {})
    far.stages()
    assert archived(far) == {"a.mcap": b"b" * 300_000}


@either
@pytest.mark.parametrize("state", ["down", "silent", "lost in a transfer"])
def test_a_server_that_is_away_holds_up_no_other_and_is_caught_up(far, state, monkeypatch):
    scheme = Url.of(far.robot["source"]).scheme
    monkeypatch.setattr(f"bagmill.remote.{scheme}.ANSWER_WITHIN_S", 1 if state == "silent" else 15)
    monkeypatch.setitem(files.PATIENCE_S, scheme, 0.3)
    for name in "abcd":
        far.record(f"{name}.mcap")
    far.settings["robots"]["near"] = {"source": "near", "profile": "table"}
    far.record("../near/e.mcap")
    far.robot["settle_s"] = 0
    if state in ("down", "silent"):
        far.line.cut(state)
    else:
        far.line.on_answer = lambda data: far.line.cut() if "b.mcap" in far.reads else data
    report = far.push().stages()
    assert (report.ok, list(report.unreachable)) == (True, ["arm"])
    assert [row[0] for row in far.rows()] == (["e.mcap"] if state in ("down", "silent") else ["a.mcap", "e.mcap"])
    assert not {"c.mcap", "d.mcap"} & set(far.reads)

    monkeypatch.setattr(f"bagmill.remote.{scheme}.ANSWER_WITHIN_S", 15)
    far.line.cut("up")
    far.line.on_answer = lambda data: data
    assert find_work(far.mill.settings())[0] or report.try_again
    assert far.stages().unreachable == {}
    assert len(far.rows()) == 5


@on_sftp
def test_hosts_and_logins_are_checked_as_ssh_is_set_up(far, home):
    far.record("a.mcap")
    known, key = home / ".ssh/known_hosts", home / ".ssh/id_ed25519"

    def problem():
        for url in list(connections._open):
            connections.disconnect(url)
        return far.mill.status().unreachable.get("arm")

    known.write_text(far.sshd.known_host(far.line.port, "other"))
    assert f"ssh-keygen -R '[127.0.0.1]:{far.line.port}'" in problem()
    known.unlink()
    assert f"is unknown or has changed, so it is refused. Run `ssh -p {far.line.port}" in problem()
    for lax in ("UserKnownHostsFile none", "UserKnownHostsFile /dev/null\nStrictHostKeyChecking no"):
        (home / ".ssh/config").write_text(lax)
        assert "host key" in problem()
    assert not known.exists()

    (home / "hosts").write_text(far.sshd.known_host(far.line.port))
    config = f"Host arm\n HostName 127.0.0.1\n Port {far.line.port}\n UserKnownHostsFile ~/hosts ~/no-such\n"
    (home / ".ssh/config").write_text(f"{config} IdentityFile {home}/robot-key\n")
    key.rename(home / "robot-key").chmod(0o600)
    far.robot["source"] = f"sftp://arm{far.source}"
    assert problem() is None
    assert [each.name for each in captures_at(place(f"sftp://arm{far.source}/a.mcap"))] == ["a.mcap"]
    far.robot["source"] += "/typo"
    assert "does not exist" in problem()
    subprocess.run(["ssh-keygen", "-q", "-p", "-N", "a passphrase", "-f", home / "robot-key"], check=True)
    assert "asks for no password" in problem()


@on_s3
def test_refused_credentials_are_explained_and_never_shown(far, monkeypatch):
    far.record("a.mcap")
    for name, value, words in [
        ("AWS_SECRET_ACCESS_KEY", "plantedWrong", "SignatureDoesNotMatch"),
        ("AWS_ACCESS_KEY_ID", None, "no AWS credentials"),
        ("AWS_PROFILE", "planted", "Check AWS_"),
    ]:
        with monkeypatch.context() as patch:
            patch.setenv(name, value) if value else patch.delenv(name)
            connections.disconnect(Url.of(far.robot["source"]))
            problem = far.stages().unreachable["arm"]
        assert words in problem
        assert "planted" not in problem
    assert "holds no capture yet" in far.stages().unreachable["arm"], "mended credentials are read afresh"
    far.robot["source"] = "s3://no-such-bucket/arm"
    assert "NoSuchBucket" in far.stages().unreachable["arm"]


@either
def test_odd_names_are_reported_and_stop_nothing(far):
    far.record("good.mcap")
    far.record("two\nlines.mcap")
    if far.s3:
        far.s3.put(f"{far.prefix}/folder.mcap/", b"")
    report = far.push().stages()
    assert "control character" in report.failures.pop("arm/two\\nlines.mcap")
    assert (report.failures, list(archived(far))) == ({}, ["good.mcap"])
    far.robot["exclude"] = "two*"
    assert far.stages().ok


@either
def test_in_place_a_server_is_the_archive(far, tmp_path):
    far.robot["archive"], far.dataset["formats"] = "in-place", ["hdf5", "lerobot", "rlds"]
    far.record("long.mcap", seconds=21)
    far.record("b.mcap")
    parts = write_splits(far.source / "run", "run_{}.db3", MESSAGES)
    write_metadata(far.source / "run", (part.name for part in parts))
    near = Lab(tmp_path / "near")
    near.robot["source"] = str(far.source)
    near.stages()
    assert far.push().stages().ok
    assert published(far) == published(near)
    assert far.line.received < sum(map(len, archived(near).values())) + 7 * 65536, "once, and some ends"
    assert archived(far) == {}
    shown = [each.mill.episode(far.episodes()["episode_id"][0]).frames("top")[7] for each in (far, near)]
    assert (shown[0] == shown[1]).all()
    assert list((far.store / "scratch").iterdir()) == []
    far.wipe_disposable()
    assert far.mill.verify().faults == []
    assert far.stages().datasets["all"].status == "unchanged"

    far.remove("long.mcap")
    far.record("b.mcap", seconds=3)
    faults = {each.path.rpartition("/")[2]: each.problem for each in far.push().mill.verify().faults}
    assert faults == {"long.mcap": "is missing", "b.mcap": "has changed"}
    overwritten, removed = lost = sorted(far.stages().absent)
    assert lost == sorted(far.mill.status().absent)
    assert (overwritten.partition(" (")[0], removed) == ("arm/b.mcap", "arm/long.mcap")
    far.profile["version"] = 2
    report = far.stages()
    assert sorted(report.failures) == lost
    assert report.datasets["all"].status == "failed"
    far.robot["archive"] = "copy"
    far.stages()
    assert len(archived(far)) == 5


@on_sftp
def test_in_place_bytes_that_change_behind_the_listing_are_not_converted(far):
    far.robot["archive"] = "in-place"
    stat = (path := far.record("a.mcap")).stat()
    far.stages()
    path.write_bytes(path.read_bytes().replace(b"j1", b"k1", 1)[:-1] + b"x")
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    far.profile["version"] = 2
    assert "no longer matches its recorded hash" in far.stages().failures["arm/a.mcap"]
    assert [each.problem for each in far.mill.verify().faults] == ["has changed"]


@on_s3
def test_in_place_the_cache_stays_bounded(far, monkeypatch):
    far.robot["archive"], far.dataset["formats"] = "in-place", ["lerobot"]
    size = max(far.record(f"{name}.mcap").stat().st_size for name in "abcdefgh")
    monkeypatch.setattr(cache, "MOST_BYTES", 3 * size)
    held, downloads, download = [], [], files.RemoteFile.download

    def watched(self, target):
        held.append(len(list(far.store.glob("scratch/*/fetched/*"))))
        downloads.append(self.name)
        return download(self, target)

    monkeypatch.setattr(files.RemoteFile, "download", watched)
    assert far.push().stages().ok
    assert max(held) < 3
    assert max(map(downloads.count, downloads)) == 2, "to hash it, and to convert it"


@on_s3
def test_init_inspect_and_run_take_a_url_and_keep_no_credential(far, tmp_path):
    far.record("a.mcap")
    far.record("b.mcap")
    url, folder = far.push().robot["source"], tmp_path / "new"
    folder.mkdir()
    seen = json.loads(command("inspect", f"{url}/a.mcap", "--json", cwd=folder).stdout)
    assert "/joint_states" in [each["topic"] for each in seen["topics"]]
    command("init", url, cwd=folder)
    assert url in (folder / "bagmill.yaml").read_text()
    done = command("run", cwd=folder)
    assert "Captures: 2 new, 2 converted" in done.stdout
    kept = b"".join(each.read_bytes() for each in folder.rglob("*") if each.is_file())
    assert not [each for each in (KEY, SECRET) if each.encode() in kept or each in done.stdout + done.stderr]


@on_s3
def test_a_cluster_publishes_the_same_bytes_though_the_bucket_goes_away_and_returns(far, tmp_path):
    for number in range(6):
        far.record(f"{number}.mcap", seconds=2 if number else 21)
    near = Lab(tmp_path / "near")
    near.robot["source"] = str(far.source)
    assert near.stages().ok
    far.push()
    far.robot.update(archive="in-place", settle_s=0)
    far.dataset.update(formats=["hdf5", "lerobot", "rlds"], publish=f"s3://fleet/{far.prefix}-out")
    outage = threading.Thread(target=far.s3.start)

    def go_away(method, target):
        if target.endswith("/3.mcap") and not outage.ident and once.acquire(blocking=False):
            far.s3.stop()
            outage.start()

    far.line.on_request, once = go_away, threading.Lock()
    with DaskCluster(tmp_path / "dask") as cluster:
        cluster.add_workers(2, "--no-nanny")
        far.settings["workers"] = {"dask": cluster.address}
        done = far.command("run")
    outage.join()
    assert "Captures: 6 new, 6 converted\n" in done.stdout
    assert far.episodes().equals(near.episodes())
    assert published(far) == published(near)
    assert {name: far.s3.get(f"{far.prefix}-out/all/v1/{name}") for name in published(near)} == published(near)
    assert SECRET not in (tmp_path / "dask/log").read_text()
