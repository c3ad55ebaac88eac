"""Annotations from topics and columns fall on the right steps, and change nothing else."""

import h5py
import numpy as np
import polars as pl
import pytest
from pydantic import ValidationError

import rig
from aligned import Aligned
from bagmill.errors import CaptureError
from bagmill.project.profile import Profile
from lab import Lab
from messages import at, joints, record, said, seconds, state_only, ticks
from rig import Sent

ARM = [joints(t, j1=t) for t in ticks(50, 3)]
STATUS = "vendor/msg/Status"


def annotated(tmp_path, *streams, **annotations):
    piece = Aligned(record(tmp_path, ARM, *streams), state_only() | {"annotations": annotations}).only
    assert (len(piece.episode), piece.facts.partial, piece.facts.flags) == (91, False, [])
    return piece.episode.annotations, seconds(piece)


def test_each_message_holds_until_the_next_and_a_latched_one_counts(tmp_path):
    streams = (
        said("/subtask", (-40, "reach"), (1.01, "grasp the tööl"), (2.51, "")),
        said("/pedal", (0.51, True), (0.95, False)),
        said("/grade", (2.01, 4)),
    )
    got, t = annotated(
        tmp_path, *streams, subtask={"topic": "/subtask"}, pedal={"topic": "/pedal"}, grade={"topic": "/grade"}
    )
    assert got["subtask"].tolist() == np.select([t < 1.01, t < 2.51], ["reach", "grasp the tööl"], "").tolist()
    assert got["pedal"].tolist() == ((t > 0.51) & (t < 0.95)).tolist()
    np.testing.assert_array_equal(got["grade"], np.where(t > 2.01, 4, np.nan))


def test_a_default_holds_before_the_first_message_and_without_the_topic(tmp_path):
    got, t = annotated(
        tmp_path,
        said("/phase", (1.01, "lift")),
        phase={"topic": "/phase", "default": "wait"},
        intervention={"topic": "/intervention", "default": False},
        grade={"topic": "/grade", "default": 3},
    )
    assert got["phase"].tolist() == np.where(t > 1.01, "lift", "wait").tolist()
    assert (got["intervention"].dtype, got["intervention"].any(), set(got["grade"])) == (bool, False, {3.0})
    with pytest.raises(CaptureError, match=r"annotations.phase reads /phase.*no such topic.*give a `default`"):
        annotated(tmp_path, phase={"topic": "/phase"})


def test_words_codes_and_heartbeats_become_flags_and_texts(tmp_path):
    streams = (
        said("/mux/selected", (0, "/policy"), (1.01, "/leader")),
        said("/phase", (0, 0), (1.01, 1), (2.01, 7)),
        said("/deadman", *((t, None) for t in ticks(20, 1.51, 1.01))),
    )
    got, t = annotated(
        tmp_path,
        *streams,
        intervention={"topic": "/mux/selected", "value": "/leader"},
        subtask={"topic": "/phase", "texts": ["reach", "grasp"]},
        held={"topic": "/deadman", "field": "", "timeout_s": 0.2},
    )
    assert got["intervention"].tolist() == (t > 1.01).tolist()
    assert got["subtask"].tolist() == np.select([t < 1.01, t < 2.01], ["reach", "grasp"], "7").tolist()
    assert got["held"].tolist() == ((t > 1.01) & (t < 1.71)).tolist()
    with pytest.raises(CaptureError, match=r"says '/policy', which is no flag.*`value`"):
        annotated(tmp_path, *streams, intervention={"topic": "/mux/selected"})


@pytest.mark.parametrize("fps", [30, 7])
@pytest.mark.parametrize(
    ("stamp", "delay"),
    [(lambda t: t + 500, 0.12), (lambda t: t, 0.12), (lambda t: t - 77, 0.001), (None, 0.001)],
    ids=["the robot's clock", "the recorder's", "a third", "no stamps"],
)
def test_annotations_fall_on_their_steps_beside_a_robot_with_its_own_clock(tmp_path, fps, stamp, delay):
    robot = rig.Rig(seconds=3, cameras=(), robot_clock=lambda t: t + 500)
    messages = robot.messages()
    messages += [
        robot.sent("/status", STATUS, t, {"mode": n}, stamp, delay)[1] for n, t in enumerate((0.42, 1.21, 2.05))
    ]
    path = rig.write(tmp_path / "a.mcap", sorted(messages, key=lambda sent: sent.log_ns))
    found = Aligned(
        path, rig.profile((), fps=fps, annotations={"mode": {"topic": "/status", "field": "mode", "default": -1}})
    )
    assert (
        found.only.episode.annotations["mode"].tolist()
        == (np.searchsorted([0.42, 1.21, 2.05], found.true_times()) - 1).tolist()
    )
    assert np.array_equal(found.only.episode.time_ns, Aligned(path, rig.profile((), fps=fps)).only.episode.time_ns)


def test_a_text_carries_on_across_a_gap(tmp_path):
    arm = [joints(t, j1=t) for t in ticks(50, 4) if not 1.5 < t < 2.5]
    path = record(tmp_path, arm, said("/subtask", (0, "a"), (2, "b")))
    pieces = Aligned(path, state_only() | {"annotations": {"subtask": {"topic": "/subtask"}}}).pieces
    assert [set(piece.episode.annotations["subtask"]) for piece in pieces] == [{"a"}, {"b"}]


@pytest.mark.parametrize(("suffix", "fps"), [("csv", 30), ("parquet", 10), ("hdf5", 15)])
def test_columns_of_tables_and_hdf5_files_are_annotations(tmp_path, suffix, fps):
    rows = np.arange(60)
    columns = {
        "timestamp": rows / 30,
        "q": rows / 10,
        "stage": np.select([rows < 20, rows < 40], ["reach", ""], "lift, gently"),
        "human": ((rows >= 9) & (rows < 31)).astype(np.float32),
        "progress": np.where(rows < 30, rows / 64, np.nan),
    }
    annotations = {
        "subtask": {"topic": "/stage"},
        "sparse": {"topic": "/stage", "max_gap_s": "inf"},
        "intervention": {"topic": "/human"},
        "progress": {"topic": "/progress"},
    }
    lab = Lab(tmp_path, {"fps": fps, "state": {"arm": {"topic": "/q"}}, "annotations": annotations}, formats=["hdf5"])
    if suffix == "hdf5":
        with h5py.File(lab.source / "episode_0.hdf5", "w") as file:
            file.attrs["fps"], file["action"] = 30, columns["q"]
            lab.profile["state"]["arm"]["topic"] = "/observations/qpos"
            for name, column in columns.items():
                file[{"q": "observations/qpos"}.get(name, name)] = column.astype("S") if name == "stage" else column
    else:
        getattr(pl.DataFrame(columns), f"write_{suffix}")(lab.source / f"episode_0.{suffix}")
    lab.stages()
    [episode_id] = lab.episodes()["episode_id"]
    got, kept = lab.mill.episode(episode_id).annotations, slice(None, None, 30 // fps)
    assert got["subtask"].tolist() == columns["stage"][kept].tolist()
    assert got["sparse"].tolist() == np.where(rows < 40, "reach", "lift, gently")[kept].tolist()
    assert got["intervention"].tolist() == (columns["human"] > 0)[kept].tolist()
    np.testing.assert_array_equal(got["progress"], columns["progress"][kept])


def moving_time(t):
    """The robot rests until 1 s, from 2.5 to 3.5 s, for a moment at 4.5 s, and from 5.8 s."""
    return np.interp(t, [0, 1, 2.5, 3.5, 4.5, 4.8, 5.8, 7], [0, 0, 1.5, 1.5, 2.5, 2.5, 3.5, 3.5])


@pytest.mark.parametrize(
    ("unit", "noise", "tick", "fps"),
    [(1, 0, 0, 30), (1, 0.002, 0, 30), (57.3, 0.001, 0, 10), (0.01, 0.001, 0, 50), (651.9, 0.0004, 1, 30)],
    ids=["clean", "noisy", "degrees", "tiny", "ticks"],
)
def test_idle_is_where_the_robot_rests_in_any_unit(tmp_path, unit, noise, tick, fps):
    times, random = np.array(ticks(50, 7)), np.random.default_rng(0)
    u = moving_time(times)
    values = unit * (np.c_[np.sin(u), 1 + np.cos(u), np.full(len(u), 0.3)] + random.normal(0, noise, (len(u), 3)))
    values = values.round() if tick else values
    # The gripper is in metres, and closes while the arm rests.
    finger = np.interp(times, [6.1, 6.3], [0.04, 0.03]) + random.normal(0, noise / 50, len(u))
    arm = [joints(t, a=a, b=b, c=c, finger=f) for t, (a, b, c), f in zip(times.tolist(), values, finger, strict=True)]
    profile = state_only() | {"fps": fps, "annotations": {"idle": {"still_s": 0.5}}}
    piece = Aligned(record(tmp_path, arm), profile).only
    t = seconds(piece)
    is_clear = abs(t[:, None] - [1, 2.5, 3.5, 6.3]).min(axis=1) > 0.05
    truth = (t < 1) | ((t > 2.5) & (t < 3.5)) | (t > 6.3)
    assert piece.episode.annotations["idle"][is_clear].tolist() == truth[is_clear].tolist()


def test_a_slow_or_steadily_driving_robot_is_not_idle_and_a_loaded_one_is(tmp_path):
    def share(field, value):
        arm = [joints(t, field=field, a=value(t)) for t in ticks(20, 10)]
        profile = state_only(field=field) | {"annotations": {"idle": {"still_s": 0.5}}}
        if field == "effort":
            arm += [joints(t, "/arm", a=1.0) for t in ticks(20, 10)]
            profile["state"]["pose"] = {"topic": "/arm", "field": "position"}
        return Aligned(record(tmp_path, arm), profile).only.episode.annotations["idle"].mean()

    assert share("position", lambda t: 0.005 * t) == 0
    assert share("velocity", lambda t: 0.3 * (t < 5)) == pytest.approx(0.5, abs=0.01)
    assert share("effort", np.sin) == 1


def test_a_stamp_that_is_set_only_once_does_not_move_later_messages(tmp_path):
    status = [
        Sent("/status", STATUS, at(t), {"header": {"stamp": at(0.5)}, "mode": n}) for n, t in ((1, 0.51), (2, 2.01))
    ]
    got, t = annotated(tmp_path, status, mode={"topic": "/status", "field": "mode", "default": 0})
    assert got["mode"].tolist() == np.select([t < 0.5, t < 2.01], [0, 1], 2).tolist()


@pytest.mark.parametrize(
    ("annotation", "problem"),
    [
        ({"idle": {"still_s": 1, "topic": "/a"}}, "takes no `topic`"),
        ({"mode": {}}, "'topic' is missing"),
        ({"subtask": {"topic": "/a", "default": False}}, "must be a text"),
        ({"intervention": {"topic": "/a", "default": "no"}}, "must be a flag"),
        ({"mode": {"topic": "/a", "default": [1, 2]}}, "expected one text"),
    ],
)
def test_settings_that_do_not_fit_are_refused(annotation, problem):
    with pytest.raises(ValidationError, match=problem):
        Profile.model_validate(state_only() | {"annotations": annotation})
