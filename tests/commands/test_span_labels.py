"""Cuts, splits and annotations, judged by the true time that the rig's first joint and its pictures show."""

import json

import h5py
import numpy as np
import polars as pl
import pytest

import rig
from bagmill.errors import BagmillError
from bagmill.model.spans import Span, painted
from lab import Lab


def without_cameras():
    return {name: value for name, value in rig.profile().items() if name != "cameras"}


def lab_with_episode(root, seconds=6, profile=None, formats=("hdf5",), **rig_settings):
    lab = Lab(root, profile or without_cameras(), formats)
    lab.record("a.mcap", {"success": "true", "task": "fold"}, seconds=seconds, **rig_settings)
    lab.stages()
    return lab, lab.episodes()["episode_id"][0]


def true_times(lab):
    """By episode, the true time of each step."""
    ids = lab.episodes().filter(status="ok")["episode_id"]
    return {name: lab.mill.episode(name).values["state.arm"][:, 0] / rig.RAMP for name in ids}


def test_cuts_and_splits_fall_on_the_same_moments_at_any_rate_and_keep_their_ids(tmp_path):
    lab, first = lab_with_episode(tmp_path, 8)
    began = true_times(lab)[first][0]
    lab.mill.label(first, from_s=0, to_s=0.8, cut=True)
    lab.mill.label(first, from_s=2.5, to_s=3, cut=True)
    lab.mill.label(first, at_s=5, split=True)
    lab.mill.label(first, from_s=7, cut=True)
    assert [stale.causes for stale in lab.mill.status().stale] == [("cuts",)]
    ids = None
    for fps in 30, 10, 50:
        lab.profile["fps"] = fps
        lab.stages()
        times = true_times(lab)
        for steps, (start, end) in zip(times.values(), [(0.8, 2.5), (3, 5), (5, 7)], strict=True):
            assert steps - began == pytest.approx(np.arange(round(start * fps), round(end * fps)) / fps, abs=1e-4)
        assert list(times) == (ids := ids or list(times))
        assert lab.manifest()["success", "partial"].rows() == [(None, False), (None, False), (True, False)]
    assert ids[0] == first
    assert lab.mill.spans()["name"].to_list() == ["cut", "cut", "split", "cut"]


def test_a_cut_leaves_the_other_episodes_of_its_capture_as_they_were(tmp_path):
    lab, first = lab_with_episode(tmp_path, 6, rig.profile(), ["hdf5", "lerobot"], silent={"/joint_states": (2.5, 3.5)})
    before, kept = lab.episodes(), (lab.latest() / "hdf5/episode_1.hdf5").stat().st_ino
    lab.mill.label(first, from_s=0, to_s=0.5, cut=True)
    report = lab.stages()
    after = lab.episodes()
    assert after["episode_id"].equals(before["episode_id"])
    assert (report.frames_encoded, after["steps"][0]) == (before["steps"][0] - 15,) * 2
    assert (lab.latest() / "hdf5/episode_1.hdf5").stat().st_ino == kept
    with lab.hdf5() as file:
        shown = [rig.time_shown(picture) for picture in file["observations/images/top"]]
        assert shown == pytest.approx(file["observations/qpos"][:, 0] / rig.RAMP, abs=0.002)
        assert shown[0] == pytest.approx(0.513, abs=0.002)


def test_an_annotation_converts_nothing_and_outlives_a_cut_and_a_new_rate(tmp_path):
    lab, first = lab_with_episode(tmp_path)
    began = true_times(lab)[first][0]
    lab.mill.label(first, from_s=1, to_s=5, subtask="reach")
    lab.mill.label(first, from_s=2, to_s=3.5, subtask="grasp the towel", intervention="yes")
    lab.mill.label(first, from_s=4.5, subtask=None)
    assert (lab.mill.status().relabelled, lab.stages().aligned, lab.versions()) == (1, 0, ["v1", "v2"])
    assert lab.mill.spans("name = 'subtask'")["value", "first_step", "end_step"].rows() == [
        ("reach", 30, 60),
        ("grasp the towel", 60, 105),
        ("reach", 105, 135),
    ]
    assert len(lab.mill.episodes("'subtask=grasp the towel' = ANY(spans) AND intervention_share BETWEEN 0.24 AND 0.26"))
    assert "new span: subtask=grasp the towel from 2 to 3.5 s" in lab.mill.diff("all").changed[0].why
    lab.mill.label(first, from_s=2.5, to_s=3, cut=True)
    lab.profile["fps"] = 20
    lab.stages()
    for name, times in true_times(lab).items():
        t, annotations = times - began + 1e-4, lab.mill.episode(name).annotations
        grasps = (t >= 2) & (t < 3.5)
        assert annotations["intervention"].tolist() == grasps.tolist()
        assert (
            annotations["subtask"] == np.where(grasps, "grasp the towel", np.where((t >= 1) & (t < 4.5), "reach", ""))
        ).all()


def test_a_span_stays_on_its_steps_under_a_simulators_uneven_clock(tmp_path):
    lab, first = lab_with_episode(tmp_path, log_clock=lambda t: 2 * t + 0.5 * np.sin(2 * t))
    began = true_times(lab)[first][0]
    lab.mill.label(first, from_s=0, to_s=1.5, cut=True)
    lab.stages()
    lab.mill.label(first, from_s=1, to_s=2, cut=True)
    lab.profile["fps"] = 10
    lab.stages()
    edges = [(times[0] - began, times[-1] - began) for times in true_times(lab).values()]
    assert np.ravel(edges)[:3] == pytest.approx([1.5, 2.4, 3.5], abs=1e-3)


def test_in_a_set_spans_and_the_labels_of_parts_stay_on_their_rows_when_its_rate_is_corrected(tmp_path):
    profile = {"fps": 50, "state": {"arm": {"topic": "/observations/qpos"}}, "action": {"arm": {"topic": "/action"}}}
    lab = Lab(tmp_path, profile, ["hdf5"], settle_s=0)
    with h5py.File(lab.source / "episode_0.hdf5", "w") as file:
        file["observations/qpos"], file["action"] = np.arange(300.0)[:, None], np.arange(300.0)[:, None] + 0.5
    lab.stages()
    lab.mill.label("episode_0.hdf5", {"task": "stack", "success": True})
    lab.mill.label("episode_0.hdf5", from_s=0, to_s=0.4, cut=True)
    lab.mill.label("episode_0.hdf5", at_s=2, split=True)
    lab.mill.label("episode_0.hdf5", at_s=4, split=True)
    lab.stages()
    ids = lab.episodes()["episode_id"].to_list()
    assert [name.partition("-")[2] for name in ids] == ["0", "100", "200"]
    (tmp_path / "parts.csv").write_text(f"episode_id,success,note\n{ids[1]},false,dropped")
    lab.mill.label_from_csv(tmp_path / "parts.csv")
    lab.profile["fps"] = 20
    lab.stages()
    assert [lab.mill.episode(name).state[[0, -1], 0].tolist() for name in ids] == [[20, 99], [100, 199], [200, 299]]
    assert lab.episodes()["task", "success", "note"].rows() == [
        ("stack", None, None),
        ("stack", False, "dropped"),
        ("stack", True, None),
    ]


def test_an_undo_takes_back_one_change_and_diff_and_lineage_explain_it(tmp_path):
    lab, first = lab_with_episode(tmp_path)
    change = lab.mill.label(first, from_s=2, to_s=3, cut=True).change
    lab.mill.label(first, note="later")
    lab.stages()
    difference, second = lab.mill.diff("all"), lab.episodes()["episode_id"][1]
    assert "new span: cut from 2 to 3 s" in difference.changed[0].why
    assert difference.added[0].why == ["a cut parted it from the episode before it"]
    assert [(span["from_s"], span["to_s"]) for span in lab.mill.lineage(second)["span_labels"]] == [(-1, 0)]
    lab.mill.undo_label(change)
    assert lab.stages().aligned == 0
    assert lab.episodes()["episode_id", "note", "success"].rows() == [(first, "later", True)]
    assert lab.mill.diff("all").removed[0].why == ["the cut that began it was taken back"]
    lab.mill.undo_label()
    assert [event.get("undoes") is None for event in lab.mill.label_history(first)] == [True, True, False, False]
    lab.stages()
    assert lab.episodes()["labels"].to_list() == ["{}"]
    assert json.loads((lab.store / "format.json").read_text()) == {"format": 2}
    assert lab.mill.verify().faults == []


def test_a_cut_can_be_erased_from_either_side_and_further_cuts_change_no_id(tmp_path):
    lab, first = lab_with_episode(tmp_path, 8)
    lab.mill.label(first, from_s=3.01, to_s=3.99, cut=True)
    lab.stages()
    ids = lab.episodes()["episode_id"].to_list()
    late = lab.mill.label(ids[0], from_s=2.5, cut=True), lab.mill.label(ids[1], to_s=0.5, cut=True)
    lab.stages()
    assert lab.episodes()["episode_id"].to_list() == ids
    for done in late:
        lab.mill.undo_label(done.change)
    lab.stages()
    lab.mill.label(ids[1], from_s=-0.98, to_s=-0.02, cut=False)
    lab.stages()
    assert lab.episodes()["episode_id", "steps"].rows() == [(first, 240)]


def test_cuts_that_add_up_to_a_whole_episode_hold_no_dataset_back(tmp_path):
    lab, first = lab_with_episode(tmp_path, 3)
    lab.record("b.mcap", seconds=2.5)
    lab.stages()
    lab.mill.label(first, to_s=1.5, cut=True)
    lab.mill.label(first, from_s=1.5, cut=True)
    assert lab.stages().ok
    assert lab.manifest()["capture_name"].to_list() == ["b.mcap"]
    assert [change.why for change in lab.mill.diff("all").removed] == [["a cut took all of it"]]


def test_a_sheet_of_spans_gives_the_same_when_it_is_applied_again(tmp_path):
    lab, first = lab_with_episode(tmp_path)
    rows = [
        "Episode ID;From s;To s;cut;split;Subtask",
        f"{first};0;0,5;WAHR;;",
        f"{first};1;2,5 s;;;=grasp",
        f"{first};3;;;yes;",
    ]
    (sheet := tmp_path / "spans.csv").write_text("\r\n".join([*rows, f"{first};2;soon;;;lift"]), "utf-16")
    for _ in range(2):
        [problem] = lab.mill.label_from_csv(sheet).problems
        assert "line 5: to_s is 'soon'" in problem
        lab.stages()
        assert lab.episodes()["steps"].to_list() == [75, 90]
        assert lab.mill.spans("name = 'subtask'")["value", "from_s", "to_s"].rows() == [("=grasp", 0.5, 2)]
    assert lab.versions() == ["v1", "v2"]
    for name, text, words in [
        ("spans.csv", f"episode_id,from_s,to_s,cut\n{first},0,0.7,true", "has moved by 0.5 s"),
        ("copy.csv", f"episode_id,from_s,to_s,cut,subtask\n{first},0,0.5,true,\n{first},1,2,,lift", "has moved by"),
        ("frames.csv", f"episode_id,start_frame,end_frame,subtask\n{first},0,30,lift", "from_s and to_s"),
    ]:
        (tmp_path / name).write_text(text)
        done = lab.mill.label_from_csv(tmp_path / name)
        assert (done.entries, words in done.problems[0]) == ([], True)
    (sheet := tmp_path / "later.csv").write_text(f"episode_id,from_s,to_s,subtask\n{first},2,2.5,lift\n{first},,,rest")
    done = lab.mill.label_from_csv(sheet)
    assert ([entry.labels for entry in done.entries], "line 3" in done.problems[0]) == ([{"subtask": "lift"}], True)


@pytest.mark.parametrize("is_set", [False, True])
def test_parts_that_are_joined_again_get_the_verdict_of_the_last(tmp_path, is_set):
    lab, first = lab_with_set(tmp_path) if is_set else lab_with_episode(tmp_path)
    split = lab.mill.label(first, at_s=2, split=True).change
    lab.stages()
    lab.mill.label(lab.episodes()["episode_id"][1], success=False)
    lab.mill.label(first, success=True, task="first")
    lab.stages()
    assert lab.episodes()["task", "success"].rows() == [("first", True), ("fold", False)]
    lab.mill.undo_label(split)
    lab.stages()
    assert lab.episodes()["task", "success"].rows() == [("fold", False)]


def lab_with_set(root):
    mapped = {"reward": {"topic": "/reward"}, "terminated": {"topic": "/done"}, "truncated": {"topic": "/late"}}
    profile = {"fps": 50, "state": {"arm": {"topic": "/observations/qpos"}}, "action": {"arm": {"topic": "/action"}}}
    lab = Lab(root, profile | mapped | {"annotations": {"instruction": {"topic": "/prompt"}}}, ["hdf5"], settle_s=0)
    with h5py.File(lab.source / "episode_0.hdf5", "w") as file:
        file["observations/qpos"], file["action"] = np.arange(300.0)[:, None], np.arange(300.0)[:, None] + 0.5
        file["reward"], file["done"], file["late"] = np.eye(300)[-1], np.eye(300, dtype=bool)[-1], np.zeros(300, bool)
        file["prompt"] = [b"fold"] * 200 + [b"stack"] * 100
        file.attrs.update(task="fold", success=True)
    lab.stages()
    return lab, lab.episodes()["episode_id"][0]


def test_the_parts_of_a_sets_episode_have_their_own_task_and_the_last_has_its_ending(tmp_path):
    lab, first = lab_with_set(tmp_path)
    lab.mill.label(first, at_s=4, split=True), lab.mill.label(first, from_s=5.5, cut=True)
    lab.stages()
    assert lab.episodes()["task", "success", "return"].rows() == [("fold", None, 0), ("stack", True, 1)]
    ends = [lab.mill.episode(name).values for name in lab.episodes()["episode_id"]]
    flags = [
        [values[f"signals.{name}"].nonzero()[0].tolist() for name in ("terminated", "truncated")] for values in ends
    ]
    assert flags == [[[], [199]], [[74], []]]


def test_a_span_that_cannot_be_meant_is_refused_with_a_remedy(tmp_path):
    lab, first = lab_with_episode(tmp_path, 4)
    for labels, remedy in [
        ({"start_s": 0.5}, "--from 0 --to 0.5 cut=true"),
        ({"cut": True}, "--from 0 --to 0.5 cut=true"),
        ({"from_s": 2, "to_s": 1, "cut": True}, "the earlier time first"),
        ({"from_s": 2, "to_s": 3500, "subtask": "a"}, "lasts 4 s"),
        ({"from_s": float("nan"), "to_s": float("nan"), "cut": True}, "must be seconds"),
        ({"from_s": 0, "cut": True}, "exclude=true"),
        ({"from_s": 1, "to_s": 2, "exclude": True}, "cut=true"),
        ({"at_s": 0.5, "split": True}, "cut that side off"),
        ({"from_s": 1, "to_s": 2, "split": True}, "--at"),
        ({"from_s": 1.001, "to_s": 1.002, "subtask": "a"}, "Widen it"),
        ({"from_s": 1, "to_s": 2, "cut": False}, "no cut there"),
        ({"from_s": 1, "to_s": 2, "../x": 1}, "letters, digits"),
        ({"from_s": 1, "to_s": 2}, "has no label"),
    ]:
        with pytest.raises(BagmillError, match=remedy):
            lab.mill.label(first, labels)
    assert lab.mill.label_history(first) == []
    assert "0.5 s before the cut" in lab.mill.label(first, from_s=0.5, to_s=1, cut=True).notes[0]


def test_painting_spans_gives_what_painting_each_step_gives():
    random = np.random.default_rng(0)
    for _ in range(50):
        ends = np.sort([random.choice(30, 2, replace=False) for _ in range(12)]).tolist()
        spans = [Span("a", random.choice([None, 1, 2, 3]), *pair) for pair in ends]
        expected, got = [None] * 30, [None] * 30
        for steps, lane in (expected, spans), (got, painted(spans)):
            for span in lane:
                assert steps is expected or not any(steps[span.start : span.end])
                steps[span.start : span.end] = [span.value] * (span.end - span.start)
        assert got == expected


@pytest.mark.slow
def test_the_command_labels_spans_and_forget_erases_them(tmp_path):
    lab, first = lab_with_episode(tmp_path)
    lab.record("b.mcap", seconds=3)
    said = lab.command("label", first, "--from", 2, "--to", 3.5, "subtask=fold the secret").stdout
    assert "1 span in 1 episode" in said
    lab.command("label", first, "--at", 4, "split=true")
    lab.command("label", "--undo", "last")
    assert "from 2 to 3.5 s" in lab.command("label", "--history", first).stdout
    lab.command("run")
    assert lab.episodes().height == 2
    assert "subtask=fold the secret from 2 to 3.5 s" in lab.command("lineage", first).stdout
    lab.command("forget", "a.mcap", "--yes")
    assert pl.read_parquet(lab.store / "catalog/spans.parquet").is_empty()
    for path in lab.store.rglob("*.parquet"):
        assert "secret" not in str(pl.read_parquet(path).rows())
