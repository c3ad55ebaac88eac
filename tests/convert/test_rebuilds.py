"""Each change redoes what it touches and no more. Work is counted from outside: files opened, and files written."""

import json
import re
import shutil
import sys
from collections import Counter
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import numpy as np
import pytest

import read_back
from bagmill import converters
from bagmill.errors import LabelError
from bagmill.formats.lerobot import export as lerobot_export
from bagmill.formats.rlds import export as rlds_export
from lab import Lab

_opened = []
sys.addaudithook(lambda event, args: _opened and event == "open" and _opened[-1].append(str(args[0])))


@contextmanager
def work(lab):
    done, before = SimpleNamespace(), lab.inodes()
    _opened.append([])
    yield done
    done.read = Counter(path.split("/")[-4] for path in _opened[-1] if re.search("/derived/.*/result.json", path))
    done.opened = {path.rpartition("/")[2] for path in _opened.pop() if path.endswith((".mcap", ".bag"))}
    done.written = [name for name, identity in lab.inodes().items() if identity not in before.values()]
    done.results = Counter(
        match[1] for name in done.written if (match := re.match(r"derived/([\w-]+)/.*result.json", name))
    )


def redone(lab):
    with work(lab) as done:
        done.report = lab.stages()
    assert done.report.ok, done.report
    return done


@pytest.fixture
def lab(tmp_path, monkeypatch):
    """Five captures in shards of two; cal-01 covers a, b and c."""
    monkeypatch.setattr(lerobot_export, "SHARD_EPISODES", 2)
    monkeypatch.setattr(rlds_export, "SHARD_BYTES", 100_000)
    lab = Lab(tmp_path)
    lab.calibrate("cal-01", 1, joint_offsets={"j2": 0.1})
    lab.calibrate("cal-02", 4, joint_offsets={"j2": 0.2})
    for day, name in enumerate("abcde", 1):
        lab.record(f"{name}.mcap", {"task": "pick"}, day=day, seconds=1.5)
    assert lab.stages().frames_encoded == 5 * 45
    assert len(list(lab.latest().glob("rlds/*/*/*.tfrecord-*"))) == 3
    return lab


METADATA = {"hdf5-meta": 1, "lerobot-meta": 1, "rlds-meta": 1}
ROW_CACHE = {"ledger": 1}


def test_no_change_opens_no_capture_and_writes_no_file(lab):
    done = redone(lab)
    assert (done.opened, done.written, lab.versions()) == (set(), [], ["v1"])
    assert done.read == {"ledger": 2}  # its stamps before conversion, and its rows after
    assert lab.mill.status().up_to_date


def test_a_label_copies_the_files_that_hold_it(lab):
    lab.mill.label("c.mcap", operator="op-2")
    status = lab.mill.status()
    assert (status.relabelled, status.datasets) == (1, {"all": "since v1: episodes: 1 changed"})
    done = redone(lab)
    assert (done.opened, done.report.aligned, done.report.frames_encoded) == (set(), 0, 0)
    lerobot = {"lerobot-episodes": 1, "lerobot-summary": 1}
    assert done.results == METADATA | ROW_CACHE | lerobot | {"hdf5": 1, "rlds": 1, "rlds-shard": 1}
    before, after = (read_back.every_format(lab.store / f"datasets/all/v{n}") for n in (1, 2))
    for name in before:
        assert after[name][2][1]["operator"] == "op-2"
        assert all(np.array_equal(before[name][2][0][key], rows) for key, rows in after[name][2][0].items())


def test_a_new_where_only_relinks(lab):
    lab.dataset["where"] = "capture_name <> 'e.mcap'"
    done = redone(lab)
    assert (done.opened, done.results) == (set(), METADATA)
    lab.dataset["where"] = "capture_name < 'e'"
    assert redone(lab).report.datasets["all"].status == "unchanged"


def test_one_calibration_redoes_only_its_captures_and_no_video(lab):
    lab.calibrate("cal-02", 4, joint_offsets={"j2": 0.3})
    before = lab.inodes()
    [stale] = lab.mill.status().stale
    assert (stale.why, stale.episodes, stale.captures) == (
        "the calibration cal-02 changed",
        2,
        ["arm/d.mcap", "arm/e.mcap"],
    )
    assert lab.inodes() == before, "status changes nothing"
    done = redone(lab)
    assert (done.opened, done.report.frames_encoded) == ({"d.mcap", "e.mcap"}, 0)
    assert done.results == METADATA | ROW_CACHE | {
        "episodes": 2,
        "measurements": 2,
        "setups": 1,
        "hdf5": 2,
        "lerobot-data": 2,
        "lerobot-episodes": 2,
        "lerobot-summary": 1,
        "rlds": 2,
        "rlds-shard": 1,
    }


def test_a_profile_bump_aligns_again_and_encodes_only_if_the_frames_differ(lab):
    ids, keys = (lab.episodes()[name].to_list() for name in ("episode_id", "episode_key"))
    lab.profile["version"] = 2
    assert [each.why for each in lab.mill.status().stale] == ["the profile table changed"]
    done = redone(lab)
    assert (done.results["episodes"], done.results["video"], done.results["statistics"]) == (5, 0, 0)
    assert lab.episodes()["episode_id"].to_list() == ids
    assert not set(lab.episodes()["episode_key"]) & set(keys)
    assert lab.episodes()["converter_version"][0].startswith("read2.align2+table.v2.")
    lab.profile["cameras"]["top"]["size"] = [48, 32]
    assert redone(lab).results["video"] == 5


@pytest.mark.parametrize(
    ("converter", "expected"),
    [
        ("read", {"episodes": 5, "video": 0}),
        ("align", {"episodes": 5, "video": 0}),
        ("video", {"episodes": 0, "video": 5, "hdf5": 0, "rlds": 0, "lerobot-data": 0}),
        ("hdf5", {"episodes": 0, "video": 0, "hdf5": 5, "rlds": 0, "lerobot-data": 0}),
        ("lerobot", {"episodes": 0, "video": 0, "hdf5": 0, "rlds": 0, "lerobot-data": 3}),
        ("rlds", {"episodes": 0, "video": 0, "hdf5": 0, "rlds": 5, "lerobot-data": 0}),
    ],
)
def test_a_converter_bump_redoes_that_converters_work(lab, monkeypatch, converter, expected):
    monkeypatch.setitem(converters.VERSIONS, converter, converters.VERSIONS[converter] + 1)
    assert not lab.mill.status().up_to_date
    results = redone(lab).results
    assert {kind: results[kind] for kind in expected} == expected
    assert lab.versions() == ["v1", "v2"]


def test_a_new_capture_even_a_late_one_adds_itself_and_the_last_shard(lab):
    order = lab.manifest()["episode_id"].to_list()
    lab.record("late.mcap", {"task": "push"}, day=1, seconds=1.5)
    status = lab.mill.status()
    assert (status.new, status.bytes_needed > 0) == (["arm/late.mcap"], True)
    done = redone(lab)
    assert (done.opened, done.report.frames_encoded) == ({"late.mcap"}, 45)
    assert done.results == METADATA | ROW_CACHE | dict.fromkeys(
        ["episodes", "video", "statistics", "hdf5", "lerobot-data", "lerobot-episodes", "rlds", "rlds-shard"], 1
    ) | {"glimpses": 1, "measurements": 1}
    assert lab.manifest()["episode_id"].to_list()[:5] == order
    written = sum((lab.store / name).stat().st_size for name in done.written if name.startswith(("raw", "datasets")))
    assert written / 5 < status.bytes_needed < written * 5


def test_going_back_to_earlier_settings_reuses_what_is_stored(lab):
    lab.profile["fps"] = 15
    lab.stages()
    lab.profile["fps"] = 30
    done = redone(lab)
    assert (done.opened, done.results, lab.versions()) == (set(), ROW_CACHE, ["v1", "v2", "v3"])


def test_the_kept_data_alone_gives_everything_back(lab):
    (lab.source / "b.yaml").write_text("scene: sink")
    lab.mill.label(lab.episodes()["episode_id"][0], success=True)
    lab.stages()
    before = lab.episodes()
    shutil.rmtree(lab.source)
    for name in ("catalog", "derived", "scratch"):
        shutil.rmtree(lab.store / name)
    assert lab.run().datasets["all"].status == "unchanged"
    assert lab.episodes().equals(before)


@pytest.mark.slow
def test_rows_from_the_ledger_are_those_that_the_results_give(tmp_path, monkeypatch):
    monkeypatch.setattr("bagmill.catalog.row_views._BLOCK", 2)
    monkeypatch.setattr("bagmill.catalog.tables._BATCH", 2)
    monkeypatch.setattr("bagmill.convert.captures._MOST_AT_ONCE", 2)
    lab = Lab(tmp_path, formats=["lerobot"])
    lab.calibrate("cal-01", 2, joint_offsets={"j2": 0.1})
    for day, name in enumerate("cab", 1):
        lab.record(f"{name}.mcap", day=day, seconds=1.1)
    lab.stages()
    facts = json.loads((lab.latest() / "lerobot/meta/bagmill.json").read_text())["episodes"]
    assert [each["capture_name"] for each in facts] == ["c.mcap", "a.mcap", "b.mcap"]
    for change, column, expected in (
        (lambda: lab.robot.update(labels={"scene": "sink"}), "scene", ["sink"] * 3),
        (lambda: lab.robot.update(camera_ids={"top": "SN-1"}), "camera_ids", ['{"top": "SN-1"}'] * 3),
        (lambda: lab.robot["calibrations"][0].update(id="renamed"), "calibration_id", [None, "renamed", "renamed"]),
        (lambda: lab.settings.update(checks={"motion": 99}), "flags", [["no_motion"]] * 3),
        (lambda: (lab.source / "a.yaml").write_text("task: ["), "status", ["ok", "rejected", "ok"]),
        (lambda: (lab.source / "a.yaml").write_text("task: pick"), "task", [None, "pick", None]),
        (lambda: lab.settings.update(robots={"new": lab.robot}), "robot", ["new"] * 3),
    ):
        change()
        lab.stages()
        assert lab.episodes()[column].to_list() == expected
    for kind in ("episodes", "measurements", "video", "statistics", "glimpses", "ledger"):
        description = next(lab.store.glob(f"derived/{kind}/*/*/result.json"))
        description.unlink()
        if kind in ("episodes", "measurements", "ledger"):
            description.write_text("damaged")
        assert redone(lab).results[kind] == 1, kind


def contents(version):
    """Everything in a version that does not tell when it was published."""
    return {
        name: each[1] for name, each in json.loads((version / "contents.json").read_text())["content"]["files"].items()
    }


@pytest.mark.parametrize(
    "seed", [pytest.param(0, marks=pytest.mark.slow), *(pytest.param(n, marks=pytest.mark.soak) for n in (1, 2))]
)
def test_any_sequence_of_changes_equals_a_rebuild(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(lerobot_export, "SHARD_EPISODES", 2)
    monkeypatch.setattr(rlds_export, "SHARD_BYTES", 150_000)
    random, lab = np.random.default_rng(seed), Lab(tmp_path / "grown")
    lab.dataset |= {"where": "task <> 'skip'", "valid": 0.3}

    def pick(*choices):
        return choices[random.integers(len(choices))]

    def add():
        silent = pick({}, {"/top/image": (1.1, 1.4)})
        lab.record(f"{lab.recorded}.{pick('mcap', 'bag')}", day=int(random.integers(1, 9)), seconds=2.6, silent=silent)

    def bump():
        name = pick(*converters.VERSIONS)
        monkeypatch.setitem(converters.VERSIONS, name, converters.VERSIONS[name] + 1)

    def span():
        labels = pick({"cut": True}, {"subtask": pick("reach", "lift", None)}, {"intervention": True})
        with suppress(LabelError):  # the episode may be too short
            lab.mill.label(pick(*lab.episodes()["episode_id"]), labels, from_s=pick(0, 1.1), to_s=pick(0.2, 1.3))

    changes = [
        span,
        span,
        add,
        add,
        bump,
        lambda: lab.mill.label(
            pick(*lab.episodes()["episode_id"][1:]), task=pick("a", "b", "skip"), success=pick(True, False, None)
        ),
        lambda: (lab.source / f"{random.integers(lab.recorded)}.yaml").write_text(f"scene: s{random.integers(9)}"),
        lambda: lab.calibrate(
            f"cal-{(day := int(random.integers(1, 9)))}",
            day,
            joint_offsets={"j1": random.random()},
            latency_s={"top": pick(0, 0.04)},
        ),
        lambda: lab.profile.update(version=int(random.integers(3)), fps=pick(30, 15)),
        lambda: lab.mill.gc(),
    ]
    lab.robot["labels"] = {"task": "a"}
    add(), add()
    for step in range(12):
        assert lab.stages().ok
        if step % 4 == 3:
            rebuilt = tmp_path / f"rebuilt-{step}"
            shutil.copytree(lab.root, rebuilt, ignore=shutil.ignore_patterns("catalog", "derived", "datasets"))
            shutil.rmtree(rebuilt / "arm")
            fresh = Lab(rebuilt)
            fresh.settings = lab.settings
            assert fresh.stages().ok
            assert fresh.episodes().equals(lab.episodes())
            assert contents(fresh.latest()) == contents(lab.latest())
        for _ in range(random.integers(1, 3)):
            pick(*changes)()
