"""A signal that float32 would spoil is exported as float64."""

import numpy as np
import pytest

import rig
from bagmill.model.precision import needs_float64
from bagmill.training import StepDataset
from lab import FORMATS, Lab
from training_sets import published, stacked

T = np.arange(300) / 30
NORTHING = 5_400_000.24


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        pytest.param(NORTHING + 0.3 * T, True, id="UTM"),
        pytest.param(NORTHING + 0 * T, True, id="UTM at rest"),
        pytest.param(NORTHING + 30 * T, True, id="UTM of a car"),
        pytest.param(48.137 + 1e-5 * T, True, id="latitude"),
        pytest.param(1.77e9 + T, True, id="Unix time"),
        pytest.param(2**24 + np.arange(9), True, id="a counter"),
        pytest.param(np.where(T < 1, np.nan, NORTHING + T), True, id="with NaN"),
        pytest.param(np.sin(T), False, id="radians"),
        pytest.param(2.9 + 1e-8 * np.sin(T), False, id="a simulator at rest"),
        pytest.param(170.1 - 90 * np.exp(-3 * T), False, id="degrees that settle"),
        pytest.param(612.3 + 0.01 * np.sin(40 * T), False, id="millimetres at rest"),
        pytest.param(1e5 * np.sin(T), False, id="large but coarse"),
        pytest.param(np.arange(4096), False, id="ticks"),
        pytest.param(T * np.nan, False, id="no number"),
    ],
)
def test_only_a_signal_that_would_lose_its_resolution_needs_float64(values, expected):
    assert needs_float64(values[:, None]) == expected


def record(lab, number, north):
    recorder = rig.Rig(1.2, rig.MARCH + number * rig.DAY, cameras=(), pose=True)
    messages = recorder.messages()
    for message in (message for message in messages if message.topic == "/tool_pose"):
        message.fields["pose"]["position"]["y"] = north + 0.3 * message.true_s
    rig.write(lab.source / f"{number}.mcap", messages)


def test_a_utm_position_is_exact_in_every_format_and_widens_the_episodes_before_it(tmp_path):
    pose = {"topic": "/tool_pose", "field": "pose"}
    lab = Lab(tmp_path, rig.profile((), observations={"eef_pose": pose, "x": pose | {"field": "pose.position.x"}}))
    lab.profile["state"]["base"] = pose | {"field": "pose.position.y"}
    for name, form in ("poses", "pose"), ("moves", "delta"):
        lab.settings["datasets"][name] = {"formats": ["lerobot"], "actions": {"arm": {form: "eef_pose"}}}
    lab.settings["datasets"]["padded"] = {"formats": ["hdf5"], "pad": True, "fps": 10}
    record(lab, 0, 2.0)
    assert StepDataset(published(lab) / "rlds")[0]["obs"]["state"].dtype == np.float32
    record(lab, 1, NORTHING)
    version = published(lab)
    for name in FORMATS:
        items = stacked(StepDataset(version / name))
        seen = items["obs"]
        north = np.where(seen["state"][:, 3] > 100, NORTHING, 2) + 0.3 * seen["state"][:, 0] / rig.RAMP
        assert north.min() < 100 < north.max()
        assert abs(np.c_[seen["state"][:, 3], seen["eef_pose"][:, 1]] - north[:, None]).max() < 1e-6
        assert seen["x"].dtype == items["action"].dtype == np.float32
    assert StepDataset(lab.latest("padded"))[-1]["obs"]["state"].dtype == np.float64
    poses, moves = (stacked(StepDataset(lab.latest(name) / "lerobot"))["action"] for name in ("poses", "moves"))
    assert poses[-2, 1] == pytest.approx(north[-1], abs=1e-6)
    assert (moves.dtype, moves[-2, 1]) == (np.float32, pytest.approx(0.01, abs=1e-6))
