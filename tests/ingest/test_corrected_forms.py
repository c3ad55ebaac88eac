"""A corrected or trimmed episode supersedes its earlier form, and another take under its name does not."""

import shutil

import h5py
import numpy as np
import polars as pl
import pytest

import rig
import stored
from bagmill.ingest.copying import probes_to_keep
from bagmill.project.patterns import matches
from bagmill.readers.datasets.takes import is_same_take, probes_of, read_series
from lab import Lab

PROFILE = {
    "fps": 20,
    "state": {"arm": {"topic": "/joint", "field": "data"}},
    "action": {"arm": {"topic": "/action", "field": "data"}},
}
JOINTS, ACTIONS = ([f"{name}_{number}" for number in range(3)] for name in ("joint", "action"))


def take(seed, rows=200, path=None, home=40):
    """It rests at the home pose, and then follows its commands with a sensor's noise."""
    moving = np.maximum(0, np.arange(rows) - home)[:, None] / 20
    commands = np.sin(moving * np.random.default_rng(seed if path is None else path).uniform(0.5, 2, 3))
    joints = 0.98 * commands + (moving > 0) * stored.numbers(seed, rows, 3, dtype="f8") / 1000
    columns = {"time": np.arange(rows) / 20, "n": np.arange(rows), "gripper": np.clip(np.arange(rows) - 100, 0, 4) / 4}
    return pl.DataFrame(columns | dict(zip(JOINTS + ACTIONS, np.hstack([joints, commands]).T, strict=True)))


def ticks(rows):
    return rows.with_columns((pl.col(JOINTS + ACTIONS) * 50).round())


def scripted(phase=0, reach=1):
    """With no noise."""
    times = np.arange(100) / 20
    return pl.DataFrame({"time": times} | {name: reach * np.sin(n * times + phase) for n, name in enumerate(JOINTS, 1)})


FIRST = take(0)
SAME = {
    "a cell": FIRST.with_columns(FIRST["joint_1"].clone().scatter(90, 0.0)),
    "many cells": FIRST.with_columns(pl.when(pl.col("n") % 4 > 0).then(pl.col(JOINTS)).otherwise(0).name.keep()),
    "a column": FIRST.with_columns(pl.col("joint_0").rolling_mean(3, min_samples=1)),
    "all commands": FIRST.with_columns(pl.col(ACTIONS).shift(-2).forward_fill()),
    "all joints' offsets": FIRST.with_columns(pl.col(JOINTS) + 0.1),
    "every unit": FIRST.with_columns(pl.col(JOINTS + ACTIONS).degrees()),
    "signs": FIRST.with_columns(-pl.col(JOINTS + ACTIONS)),
    "all offsets": FIRST.with_columns(pl.col(JOINTS + ACTIONS) + 0.1),
    "signs and offsets, and cut": FIRST[55:170].with_columns(-pl.col(JOINTS + ACTIONS) + 0.1),
    "joints smoothed": FIRST.with_columns(pl.col(JOINTS).rolling_mean(5, center=True, min_samples=1)),
    "all smoothed, and cut": FIRST.with_columns(pl.col(JOINTS + ACTIONS).rolling_mean(7))[20:180],
    "smoothed exponentially": FIRST.with_columns(pl.col(JOINTS).ewm_mean(alpha=0.2, adjust=False)),
    "times": FIRST.with_columns(pl.col("time") * 1000 + 1772000000000),
    "start cut": FIRST[70:].with_columns(pl.col("time") - 3.5),
    "end cut": FIRST[:90],
    "both cut, and a column": FIRST[60:120].with_columns(-pl.col("joint_2")),
    "middle cut": pl.concat([FIRST[:100], FIRST[130:]]),
    "rounded": FIRST.with_columns(pl.col(pl.Float64).round(4)),
    "columns reordered, renamed and dropped": FIRST.select(FIRST.columns[::-1])
    .drop("action_0")
    .rename({"joint_0": "base"}),
}
OTHER = {
    "same home pose": take(1),
    "shorter": take(1, 60),
    "same commands played again": take(1, path=0),
    "same commands played again, and smoothed": take(1, path=0).with_columns(pl.col(JOINTS).rolling_mean(5)),
    "same commands played again, and flipped": take(1, path=0).with_columns(-pl.col(JOINTS + ACTIONS)),
    "same first half": pl.concat([FIRST[:120], take(1)[120:]]),
    "same second half": pl.concat([take(1)[:120], FIRST[120:]]),
    "same values in other joints": FIRST.with_columns(joint_0="joint_1", joint_1="joint_2", joint_2="joint_0").drop(
        ACTIONS
    ),
    "at rest": take(1, 30),
}
PAIRS = {name: (FIRST, each) for name, each in (SAME | OTHER).items()}
PAIRS |= {"coarse ticks": (ticks(FIRST), ticks(take(1, 150))), "coarse ticks cut": (ticks(FIRST), ticks(FIRST)[55:170])}
PAIRS |= {"a script, later": (scripted(), scripted(phase=0.4)), "a script, farther": (scripted(), scripted(reach=1.2))}


@pytest.mark.parametrize("name", PAIRS)
def test_a_take_is_known_by_what_was_measured_while_it_moved(tmp_path, name):
    paths = [tmp_path / "before.csv"], [tmp_path / "after.csv"]
    for [path], rows in zip(paths, PAIRS[name], strict=True):
        rows.write_csv(path)
    before, after = map(read_series, paths)
    verdicts = is_same_take(probes_of(before), list(before), after), is_same_take(*probes_to_keep(paths[0]), after)
    assert verdicts == (name in SAME or name == "coarse ticks cut",) * 2


@pytest.mark.parametrize("archive", [pytest.param("copy", marks=pytest.mark.slow), "in-place"])
def test_a_table_keeps_its_id_and_labels_through_every_form(tmp_path, archive):
    def published(rows):
        rows.write_csv(lab.source / "latest.csv")
        report = lab.stages()
        assert (report.ok, report.gone) == (True, {})
        with lab.hdf5() as file:
            assert np.array_equal(file["observations/qpos"], rows[JOINTS].to_numpy())
        return lab.manifest().select("episode_id", "task", "scene").rows()

    lab = Lab(tmp_path, PROFILE, ["hdf5"], settle_s=0)
    lab.robot["archive"] = archive
    (lab.source / "latest.yaml").write_text("task: pick")
    [(episode_id, *_)] = published(FIRST)
    lab.mill.label(episode_id, scene="sink")
    for rows in (SAME["times"][100:], FIRST, SAME["times"][100:], FIRST, FIRST[:90]):
        assert published(rows) == [(episode_id, "pick", "sink")]
    assert lab.captures()["status"].sort().to_list() == ["ok", "superseded", "superseded"]
    assert not lab.mill.verify().faults

    take(1).write_csv(lab.source / "latest.csv")
    report = lab.stages()
    assert lab.episodes().select("scene", "steps").rows() == [("sink", 90), (None, 200)]
    assert list(report.gone.values()) == [f"arm/latest.csv ({lab.episodes()['capture_id'][0]})"]


def test_tables_with_times_of_their_own_keep_their_id_when_trimmed(tmp_path):
    parts = {"state": {"arm": {"topic": "/joints/joint", "field": "data"}}}
    lab = Lab(tmp_path, {"fps": 20, **parts}, ["hdf5"], settle_s=0)
    (folder := lab.source / "episode_0").mkdir()
    for first in (0, 100):
        FIRST[first:].select("time", *JOINTS).write_csv(folder / "joints.csv")
        FIRST[first::2].select("time", *ACTIONS).write_csv(folder / "commands.csv")
        lab.stages()
        if not first:
            lab.mill.label(episode_id := lab.episodes()["episode_id"][0], scene="sink")
    assert lab.manifest().select("episode_id", "scene", "steps").rows() == [(episode_id, "sink", 100)]


def test_a_copy_that_broke_off_corrects_nothing(tmp_path):
    lab = Lab(tmp_path, PROFILE, ["hdf5"], settle_s=0)
    FIRST.write_csv(path := lab.source / "a.csv")
    lab.stages()
    path.write_text("\n".join(path.read_text().split("\n")[:120])[:-9])
    assert lab.stages().datasets["all"].status == "unchanged"


@pytest.mark.parametrize("archive", ["copy", "in-place"])
def test_a_trimmed_episode_of_a_set_leaves_the_others_as_they_were(tmp_path, archive):
    path = stored.add_robomimic(tmp_path / "arm/lift.hdf5", [8, 8], camera=False)
    lab, original = stored.drafted(tmp_path), path.read_bytes()
    lab.robot["archive"] = archive
    lab.stages()
    first, second = lab.manifest()["episode_id"]
    with h5py.File(path, "a") as file:
        names = []
        file["data/demo_1"].visititems(
            lambda name, each: names.append(name) if isinstance(each, h5py.Dataset) else None
        )
        for name in names:
            file["data/demo_1"][name] = file["data/demo_1"].pop(name)[2:7]
    assert lab.stages().ok
    assert lab.manifest().select("episode_id", "steps").rows() == [(first, 8), (second, 5)]
    path.write_bytes(original)
    assert lab.stages().ok
    assert lab.manifest().select("episode_id", "steps").rows() == [(first, 8), (second, 8)]


def test_a_pattern_for_a_folder_matches_all_that_is_in_it():
    names = [
        "tests/a.mcap",
        "tests/set/episode_0",
        "day1/tests/b.mcap",
        "tests2/c.mcap",
        "tests.mcap",
        "my-tests/d.mcap",
    ]
    found = {("tests", "tests/", "**/tests", "**/tests/**"): names[:3], ("*.mcap/",): names[:1] + names[2:]}
    found |= {("./tests/*", "/tests", "./tests/", "tests/**", "test?"): names[:2], ("a.mcap", "test", ""): []}
    found |= {("tests/set", "set", "tests/**/episode_0"): names[1:2]}
    for patterns, matched in found.items():
        for pattern in patterns:
            assert [name for name in names if matches(name, pattern)] == matched, pattern


def test_exclude_and_include_reach_what_is_archived_and_let_it_come_back(tmp_path):
    lab = Lab(tmp_path, rig.profile(cameras=()), ["hdf5"])
    for name in ("a.mcap", "test/b.mcap", "c.mcap"):
        lab.record(name, seconds=1.2, joints_hz=30)
    lab.stages()
    everything = lab.manifest()["episode_id"].to_list()
    shutil.rmtree(lab.source / "test")
    (lab.source / "bad").mkdir()
    (lab.source / "c.mcap").rename(lab.source / "bad/c.mcap")
    lab.robot["exclude"] = ["test/*", "bad", "arm/test"]
    report = lab.stages()
    assert report.unmatched == ["arm: `exclude` has 'arm/test'"]
    assert (report.ok, report.gone, sorted(report.ignored)) == (True, {}, ["arm/bad/c.mcap", "arm/test/b.mcap"])
    assert lab.manifest()["capture_name"].to_list() == lab.episodes()["capture_name"].to_list() == ["a.mcap"]
    assert "`exclude` has 'test/*'" in lab.captures().filter(capture_name="test/b.mcap", status="ignored")["reason"][0]
    assert lab.mill.status().up_to_date

    lab.settings["robots"]["other"] = {"source": "arm", "profile": "table", "include": "bad/*"}
    del lab.robot["exclude"]
    lab.robot["include"] = ["a*", "test/*"]
    report = lab.stages()
    assert (report.ok, report.archived, report.ignored) == (True, 0, {})
    assert lab.manifest().select("episode_id", "robot").rows() == list(
        zip(everything, ["arm", "arm", "other"], strict=True)
    )
    assert list(report.gone.items()) == [(everything[1][:16], "arm/test/b.mcap")]
