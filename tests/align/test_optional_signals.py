"""Signals that some captures lack, and fast ones that keep their peaks."""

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
from rig import MARCH, Sent

ARM = [joints(t, j1=t) for t in ticks(50, 4)]


def touches(times, values):
    return [
        Sent("/touch", "std_msgs/msg/Float64", at(t), {"data": value}) for t, value in zip(times, values, strict=True)
    ]


def test_any_signal_that_a_capture_lacks_has_its_default(tmp_path):
    profile = {
        "fps": 30,
        "state": {
            "lift": {"topic": "/lift", "default": 0.25},
            "arm": {"topic": "/joint_states", "field": "position"},
            "gripper": {"topic": "/joint_states", "field": "position", "names": ["finger"], "default": 1},
        },
        "action": {"base": {"topic": "/cmd_vel", "names": ["linear.x", "angular.z"], "default": [0, 2], "scale": 9}},
        "observations": {
            "effort": {"topic": "/joint_states", "field": "effort", "default": 0},
            "marker": {"tf": {"parent": "base", "child": "tag"}, "default": [0, 0, 0, 0, 0, 0, 1]},
        },
        "success": {"topic": "/done", "default": False},
        "cameras": {"wrist": {"topic": "/wrist", "default": "none"}},
    }
    found = Aligned(record(tmp_path, ARM), profile)
    values = {name: np.unique(column, axis=0).tolist() for name, column in found.only.episode.values.items()}
    assert len(values.pop("state.arm")) == 121
    assert values == {
        "state.lift": [[0.25]],
        "state.gripper": [[1]],
        "action.base": [[0, 2]],
        "observations.effort": [[0]],
        "observations.marker": [[0, 0, 0, 0, 0, 0, 1]],
        "signals.success": [[False]],
    }
    assert (found.schema.cameras, "defaulted" in found.only.facts.flags) == ((), True)
    with pytest.raises(CaptureError, match="lacks every part of the state"):
        Aligned(record(tmp_path, ARM), {"fps": 30, "state": {"lift": profile["state"]["lift"]}})


def test_a_default_hides_no_dropout_and_no_broken_sensor(tmp_path):
    profile = state_only() | {"observations": {"touch": {"topic": "/touch", "field": "data", "default": -1}}}
    times = [t for t in ticks(50, 4, 0.2) if not 1.5 < t < 2.5]
    pieces = Aligned(record(tmp_path, ARM, touches(times, times)), profile).pieces
    assert ["touch was silent" in piece.facts.reason for piece in pieces] == [True, True]
    assert min(piece.episode.values["observations.touch"].min() for piece in pieces) == pytest.approx(0.2)
    with pytest.raises(CaptureError, match="every value of touch is NaN"):
        Aligned(record(tmp_path, ARM, touches(times, [np.nan] * len(times))), profile)


def test_a_signal_that_is_sent_on_change_begins_with_its_default(tmp_path):
    profile = state_only() | {"success": {"topic": "/done", "default": False, "max_gap_s": np.inf}}
    piece = Aligned(record(tmp_path, ARM, said("/done", (3.01, True))), profile).only
    assert piece.episode.values["signals.success"][:, 0].tolist() == [step > 90 for step in range(121)]


def test_captures_with_and_without_a_signal_make_one_dataset(tmp_path):
    profile = rig.profile(("top",))
    profile["cameras"]["wrist"] = {"topic": "/wrist/image", "default": "none"}
    profile["state"]["tool"] = {"topic": "/tool_pose", "field": "pose.position", "default": 0}
    profile["observations"] = {"mode": {"topic": "/mode", "default": 7, "max_gap_s": "inf"}}
    profile["action"]["arm"]["default"] = 0
    lab = Lab(tmp_path, profile, formats=["hdf5"])
    lab.dataset["cameras"] = ["top"]
    lab.record("a.mcap", cameras=("top",), silent={"/arm/command": (-1, 9)})
    full = rig.Rig(cameras=("top", "wrist"), pose=True, start_ns=MARCH + rig.DAY)
    rig.write(lab.source / "b.mcap", [Sent("/mode", "std_msgs/msg/Int32", full.ns(0), {"data": 2}), *full.messages()])
    lab.stages()
    assert lab.episodes()["flags"].to_list() == [["defaulted", "never_commanded"], []]
    with lab.hdf5(0) as lacking, lab.hdf5(1) as whole:
        assert (lacking["observations/qpos"][0, 3:].tolist(), whole["observations/qpos"][0, 4]) == ([0, 0, 0], 2)
        assert (lacking["observations/mode"][0, 0], whole["observations/mode"][0, 0]) == (7, 2)


def test_a_camera_has_no_default_picture():
    with pytest.raises(ValidationError, match="no picture is made up"):
        Profile.model_validate(state_only() | {"cameras": {"top": {"topic": "/top", "default": 0}}})


@pytest.mark.parametrize(("method", "scale"), [("max", 1), ("min", 1), ("mean", 1), ("max", -2)])
def test_an_observation_covers_the_samples_since_the_step_before(tmp_path, method, scale):
    times = np.array(ticks(250, 2))
    values = np.random.default_rng(0).normal(size=len(times)) + 500 * (np.arange(len(times)) % 25 == 0)
    touch = {"topic": "/touch", "field": "data", "resample": method, "scale": scale, "clock": "log"}
    arm = [sent._replace(log_ns=sent.fields["header"]["stamp"]) for sent in ARM]
    piece = Aligned(
        record(tmp_path, arm, touches(times, values)), state_only() | {"observations": {"touch": touch}}
    ).only
    steps = np.searchsorted(piece.episode.time_ns, [at(t) for t in times])
    expected = [getattr(np, method)(scale * values[steps == step]) for step in range(len(piece.episode))]
    np.testing.assert_allclose(piece.episode.values["observations.touch"][:, 0], expected)
    assert not piece.facts.defects


def test_a_held_command_is_averaged_over_the_time_until_the_next_step(tmp_path):
    action = {"push": {"topic": "/touch", "field": "data", "resample": "mean"}}
    found = Aligned(
        record(tmp_path, ARM, touches([0, 1.25, 2], [0, 4, 1])), state_only() | {"fps": 1, "action": action}
    )
    assert seconds(found.only)[0] == 0
    assert found.values("action.push")[:, 0].tolist() == [0, 3, 1, 1, 1]


def test_rows_keep_their_peaks_at_a_lower_rate(tmp_path):
    rows = np.arange(90)
    touch = (rows * 37) % 11
    observations = {method: {"topic": "/touch", "resample": method} for method in ("max", "min", "mean")}
    observations["other"] = {"topic": "/other", "default": 5}
    lab = Lab(tmp_path, {"fps": 10, "state": {"arm": {"topic": "/q"}}, "observations": observations}, formats=["hdf5"])
    pl.DataFrame({"timestamp": rows / 30, "q": rows / 10, "touch": touch}).write_parquet(lab.source / "a.parquet")
    lab.stages()
    with lab.hdf5() as file:
        assert file["observations/other"][:30, 0].tolist() == [5] * 30
        for method in ("max", "min", "mean"):
            expected = [getattr(np, method)(touch[max(0, row - 2) : row + 1]) for row in rows[::3]]
            np.testing.assert_allclose(file[f"observations/{method}"][:30, 0], expected, rtol=1e-6)
