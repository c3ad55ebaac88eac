"""An episode that a dataset cannot hold is kept out and named, and the rest is published."""

import json
import shutil

import h5py
import numpy as np
import polars as pl
import pytest

import read_back
import rig
import stored
from bagmill.catalog.query import QueryError, collect, matching, undecided
from lab import FORMATS, Lab, age

STEPS = 12
TABLES = {
    "fps": 10,
    "state": {"arm": {"topic": "/state", "field": "data"}},
    "action": {"arm": {"topic": "/action", "field": "data"}},
}


def true_value(number, name):
    return number + {"a": 0.1, "b": 10.2, "c": 20.3}[name] + np.arange(STEPS) / 100


def write_table(lab, number, order="ab"):
    columns = {f"{group}.{name}": true_value(number, name) for group in ("state", "action") for name in order}
    pl.DataFrame(columns).write_csv(path := lab.source / f"episode_{number}.csv")
    age(path)


def write_arrays(lab, number, labels=None, **changed):
    arrays = {name: np.c_[true_value(number, "a"), true_value(number, "b")] for name in ("state", "action")}
    with h5py.File(path := lab.source / f"episode_{number}.hdf5", "w") as file:
        file.update(arrays | changed)
        file.attrs.update(labels or {})
    age(path)


def names(lab, dataset="all"):
    return lab.manifest(dataset)["capture_name"].to_list()


def left_out(outcome):
    return {each.capture.removeprefix("arm/"): each.reason for each in outcome.left_out}


def assert_all_formats_hold(lab, numbers):
    for name, episodes in read_back.every_format(lab.latest()).items():
        assert len(episodes) == len(numbers), name
        for number, (rows, _) in zip(numbers, episodes, strict=True):
            for group in "state", "action":
                assert np.allclose(rows[group], np.c_[true_value(number, "a"), true_value(number, "b")]), name


def test_newcomers_of_another_size_stay_out_however_many_they_are(tmp_path):
    lab = Lab(tmp_path, rig.profile(fps=10), formats=["hdf5"])
    lab.record("a.mcap", seconds=1.2, camera_hz=10)
    lab.stages()
    for name in "big1.mcap", "big2.mcap", "big3.mcap":
        lab.record(name, seconds=1.2, camera_hz=10, size=(192, 128))
    lab.record("b.mcap", seconds=1.2, camera_hz=10)
    report = lab.stages()
    assert (report.ok, names(lab), report.datasets["all"].kept_out) == (True, ["a.mcap", "b.mcap"], {"other_shape": 3})
    assert "cameras.top: it has 192x128, and they have 96x64" in left_out(report.datasets["all"])["big1.mcap"]
    assert [each["capture"] for each in lab.mill.status().kept_out["all"]] == [f"arm/big{n}.mcap" for n in (3, 2, 1)]


def test_sets_that_differ_in_the_width_of_their_floats_are_joined_in_the_widest(tmp_path):
    def write(number, dtype):
        values = (stored.numbers(number, 6, 2, dtype="f8") * 9).astype(dtype)
        np.savez(lab.source / f"episode_{number}.npz", state=values, action=values[::-1], fps=10)
        return values

    parts = {group: {"arm": {"topic": f"/{group}", "field": "data"}} for group in ("state", "action")}
    lab = Lab(tmp_path, {"fps": 10, **parts}, settle_s=0)
    written = [write(0, "f4")]
    lab.stages()
    written += [write(1, "f8"), write(2, "f2")]
    write(3, "i4")
    [reason] = left_out(lab.stages().datasets["all"]).values()
    assert "it has int32, and they have floats. Give it a dataset of its own with `where`." in reason
    rows = pl.read_parquet(lab.latest() / "lerobot/data/chunk-000/*.parquet")["observation.state"].to_list()
    assert rows == np.vstack(written).tolist()
    for number, values in enumerate(written):
        with lab.hdf5(number) as file:
            assert (file["action"].dtype, file["action"][:].tolist()) == ("f8", values[::-1].tolist())


def test_a_version_waits_where_an_episode_that_it_had_no_longer_fits(tmp_path):
    lab = Lab(tmp_path, rig.profile(()), formats=["hdf5"])
    for name in "a.mcap", "b.mcap", "c.mcap":
        lab.record(name, seconds=1.2)
    lab.stages()
    lab.settings["profiles"]["slow"] = rig.profile((), fps=10)
    lab.robot["profile"] = [{"name": "table"}, {"name": "slow", "from": "2026-03-01T02:30"}]
    assert "it would lose arm/c.mcap" in lab.stages().datasets["all"].reason
    assert lab.stages(accept_loss=True).ok
    assert lab.stages().ok
    assert names(lab) == ["a.mcap", "b.mcap"]


def test_moved_columns_are_put_in_the_published_order_for_good(tmp_path):
    lab = Lab(tmp_path, TABLES)
    lab.dataset["formats"] = {"hdf5": {}, "lerobot": {}, "rlds": {"dtypes": "float32"}}
    write_table(lab, 0)
    lab.stages()
    write_table(lab, 1, "ba"), write_table(lab, 2, "ba"), write_table(lab, 3, "ac")
    assert list(left_out(lab.stages().datasets["all"])) == ["episode_3.csv"]
    assert_all_formats_hold(lab, [0, 1, 2])
    lab.mill.label("episode_0.csv", exclude=True)
    lab.stages()
    assert_all_formats_hold(lab, [1, 2])
    assert lab.stages().datasets["all"].status == "unchanged"


def test_an_order_that_the_profile_changes_is_followed(tmp_path):
    lab = Lab(tmp_path, rig.profile(()), formats=["hdf5"])
    lab.record("a.mcap", seconds=1.2)
    lab.stages()
    lab.profile["state"]["arm"]["names"] = ["j2", "j1"]
    lab.stages()
    [(rows, _)] = read_back.hdf5(lab.latest() / "hdf5")
    assert np.allclose(rows["state"][:, 0], np.sin(2 * rows["state"][:, 1] / rig.RAMP), atol=1e-3)


def test_an_episode_that_a_later_format_refuses_is_in_none_and_is_not_tried_again(tmp_path):
    profile = TABLES | {"observations": {"force": {"topic": "/force", "field": "data"}}}
    lab = Lab(tmp_path, profile)
    lab.dataset["formats"] = {"hdf5": {}, "rlds": {}, "lerobot": {"dtypes": "float32"}}
    for number in range(4):
        write_arrays(lab, number, force=np.full((STEPS, 1), 1e39 if number % 2 else 1.0))
    report = lab.stages()
    assert report.ok
    assert list(left_out(report.datasets["all"])) == ["episode_3.hdf5", "episode_1.hdf5"]
    assert "observations.force reaches 1e+39, which float32 cannot hold" in report.datasets["all"].left_out[0].reason
    assert len(read_back.hdf5(lab.latest() / "hdf5")) == len(lab.manifest()) == 2
    assert np.allclose(read_back.lerobot(lab.latest() / "lerobot")[1][0]["state"][:, 0], true_value(2, "a"))

    lab.mill.gc()
    assert lab.mill.status().up_to_date
    shutil.rmtree(lab.store / "derived")
    again = lab.stages().datasets["all"]
    assert (again.status, again.left_out) == ("unchanged", report.datasets["all"].left_out)


@pytest.mark.parametrize("formats", [FORMATS, {"hdf5": {"layout": "robomimic"}}, {"hdf5": {"layout": "maniskill"}}])
def test_an_action_that_cannot_be_formed_keeps_only_its_episode_out(tmp_path, formats):
    lab = Lab(tmp_path, TABLES | {"observations": {"tool": {"topic": "/tool", "field": "data"}}})
    lab.dataset |= {"formats": formats, "actions": {"arm": {"delta": "tool"}}}
    for number, size in enumerate([3e38, 1]):
        write_arrays(lab, number, tool=(size * (-1.0) ** np.arange(STEPS))[:, None].astype("f4"))
    assert "action.arm reaches -6e+38" in left_out(lab.stages().datasets["all"])["episode_0.hdf5"]
    assert names(lab) == ["episode_1.hdf5"]


def test_a_bad_mask_keeps_its_episode_out_until_it_is_corrected(tmp_path):
    lab = Lab(tmp_path, TABLES)
    lab.dataset["formats"] = {"hdf5": {"layout": "robomimic"}}
    write_arrays(lab, 0), write_arrays(lab, 1, {"masks": "a/b"})
    assert "its label `masks` has 'a/b'" in left_out(lab.stages().datasets["all"])["episode_1.hdf5"]
    lab.mill.label("episode_1.hdf5", masks="ab")
    assert lab.stages().datasets["all"].episodes == 2


def test_an_episode_too_long_for_lerobot_holds_back_no_other(tmp_path):
    lab = Lab(tmp_path, {"fps": 0.1, "state": TABLES["state"]})
    lab.dataset["formats"] = {"hdf5": {}, "lerobot": {"version": "v2.1"}}
    write_arrays(lab, 0, state=np.ones((200, 2)), action=np.ones((200, 2))), write_arrays(lab, 1)
    assert "it lasts 2000 s, but lerobot" in left_out(lab.stages().datasets["all"])["episode_0.hdf5"]
    assert names(lab) == ["episode_1.hdf5"]


def test_an_episode_whose_pictures_are_gone_waits_alone(tmp_path):
    lab = Lab(tmp_path, rig.profile(fps=10), formats=["hdf5"])
    lab.robot["archive"], lab.dataset["where"] = "in-place", "task = 'none'"
    _, away = (lab.record(name, seconds=1.2, camera_hz=10) for name in ("a.mcap", "b.mcap"))
    lab.stages()
    del lab.dataset["where"]
    away.rename(tmp_path / "b.mcap")
    report = lab.stages()
    assert (list(report.failures), names(lab)) == (["arm/b.mcap"], ["a.mcap"])
    (tmp_path / "b.mcap").rename(away)
    assert lab.stages().datasets["all"].episodes == 2


def test_a_text_among_a_labels_numbers_keeps_its_episode_out(tmp_path):
    lab = Lab(tmp_path, TABLES, formats=["hdf5"])
    lab.dataset["where"] = "score >= 8"
    for number, score in enumerate([10, 7, 8.5, "n/a", "tbd", 9]):
        write_arrays(lab, number)
        (lab.source / f"episode_{number}.json").write_text(json.dumps({"score": score}))
    lab.stages()
    lab.mill.label("episode_5.hdf5", score=None)
    reasons = left_out(lab.stages().datasets["all"])
    assert (
        names(lab) == lab.mill.episodes("score >= 8")["capture_name"].to_list() == ["episode_0.hdf5", "episode_2.hdf5"]
    )
    assert sorted(reasons) == [f"episode_{number}.hdf5" for number in (3, 4, 5)]
    assert "its `score` is 'tbd', but the condition needs a number" in reasons["episode_4.hdf5"]


LABELS = pl.LazyFrame(
    {
        "row": range(4),
        "labels": "{}",
        "task": "pick",
        "score": ["9", "n/a", "10", "nan"],
        "before": ["10", "1", "9", "?"],
        "good": ["true", "maybe", "false", "true"],
        "note": ["7", "dim", "true", None],
    }
)


@pytest.mark.parametrize(
    ("where", "matched", "named"),
    [
        ("score >= 8", [0, 2], [1, 3]),
        ("score <> 9", [2], [1, 3]),
        ("score NOT IN (9, 11)", [2], [1, 3]),
        ("abs(score - 9) < 0.5", [0], [1, 3]),
        ("score > before", [2], [1, 3]),
        ("score >= 8 OR row = 1", [0, 1, 2], [3]),
        ("good", [0, 3], [1]),
        ("NOT good", [2], [1]),
        ("good <> false", [0, 3], [1]),
        ("good AND score BETWEEN 8 AND 9 AND note = '7'", [0], [3]),
        ("score = 'n/a'", [1], []),
        ("note IS NOT NULL", [0, 1, 2], []),
    ],
)
def test_a_condition_reads_a_mixed_label_as_what_it_compares_it_with(where, matched, named):
    assert matching(LABELS, where).collect().equals(LABELS.collect()[matched])
    assert undecided(LABELS, where).collect()["row"].to_list() == named


def test_a_column_of_text_is_still_no_number():
    with pytest.raises(QueryError, match="cannot be applied"):
        collect(matching(LABELS, "task >= 8"), "task >= 8")
