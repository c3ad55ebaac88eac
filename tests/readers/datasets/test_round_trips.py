"""What bagmill exports in any layout, it takes in again with no number lost."""

import h5py
import numpy as np
import pytest

import read_back
import rig
import stored
from lab import age
from scored import record_scored, scored_lab
from stored import drafted

LAYOUTS = {
    "aloha": {"hdf5": None},
    "aloha-jpeg": {"hdf5": {"images": "jpeg"}},
    "robomimic": {"hdf5": {"layout": "robomimic"}},
    "maniskill": {"hdf5": {"layout": "maniskill"}},
    "lerobot-2": {"lerobot": {"version": "v2.1"}},
    "lerobot-3": {"lerobot": None},
    "lerobot-packed": {"lerobot": {"pack": True}},
    "rlds": {"rlds": None},
    "rlds-robomimic": {"rlds": {"layout": "robomimic"}},
}
LABELS = [
    {"task": "push", "success": "false", "objects": "cup, plate", "lighting": "dim"},
    {"task": "pick", "instruction": "pick it up", "success": "true"},
]


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    pose = {"eef_pose": {"topic": "/tool_pose", "field": "pose"}}
    lab = scored_lab(tmp_path_factory.mktemp("first"), ("top",), observations=pose)
    lab.profile["discount"] = {"topic": "/status", "field": "mode"}  # whole numbers, which all layouts hold
    lab.settings["datasets"] |= {name: {"formats": formats} for name, formats in LAYOUTS.items()}
    lab.dataset["formats"], lab.settings["datasets"]["maniskill"]["valid"] = ["hdf5"], 0.5
    for number, labels in enumerate(LABELS):
        record_scored(lab, number, labels, pose=True, camera_hz=10, seconds=1.3 + number / 5)
    for number, side in enumerate(("valid", "train")):
        (lab.source / f"{number}.json").write_text(f'{{"masks": ["{side}"]}}')
    assert lab.stages().ok
    return lab


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_round_trip_loses_no_number(first, tmp_path, layout):
    second = drafted(tmp_path, source=first.latest(layout) / next(iter(LAYOUTS[layout])))
    assert second.stages().ok
    columns = "task", "instruction", "objects", "success", "lighting", "masks", "steps", "fps", "start_ns", "return"
    assert second.episodes().select(columns).rows() == first.episodes().select(columns).rows()
    for index, (rows, _) in enumerate(read_back.hdf5(second.latest() / "hdf5")):
        with first.hdf5(index) as before, second.hdf5(index) as after:
            names = ["observations/qpos", "observations/eef_pose", "action", "time_ns"]
            names += ["reward", "terminated", "success", "sim_state"]
            for name in [*names, "discount"]:
                assert np.array_equal(after[name][:].astype(before[name].dtype), before[name]), name
                # That schema holds float64, and so more than the first export does.
                assert after[name].dtype == before[name].dtype or layout == "rlds-robomimic", name
            assert np.allclose(after["observations/qvel"], before["observations/qvel"], atol=1e-4)
            assert after["observations/qvel"].attrs["derived"]
            theirs = before["observations/images/top"][:]
        [ours] = (each for name, each in rows.items() if name.startswith("images/"))
        assert list(map(rig.time_shown, ours)) == list(map(rig.time_shown, theirs))
        assert np.allclose(ours[:, 56, 24], (220, 20, 20), atol=6), "red stays red"
        assert np.array_equal(ours, theirs) or layout not in ("aloha", "robomimic", "maniskill")


@pytest.mark.parametrize(
    "formats", [{"hdf5": None}, {"hdf5": {"layout": "robomimic"}}, {"lerobot": {"depth": True}}, {"rlds": None}]
)
def test_depth_comes_back_exactly(tmp_path, formats):
    stored.write_maniskill(tmp_path / "first/arm/trajectory.h5", [[False, True]])
    first = drafted(tmp_path / "first")
    first.dataset["formats"] = formats
    assert first.stages().ok
    second = drafted(tmp_path, source=first.latest() / next(iter(formats)))
    assert second.stages().ok
    [(rows, _)] = read_back.hdf5(second.latest() / "hdf5")
    assert np.array_equal(rows["depth/base_camera"], stored.pictures(2)[..., 0].astype(int) * 9)


@pytest.mark.parametrize("sim", [True, False])
def test_alohas_sim_keeps_its_sources_value_through_two_trips(tmp_path, sim):
    stored.write_aloha(path := tmp_path / "0/arm/episode_0.hdf5")
    with h5py.File(path, "r+") as file:
        file.attrs["sim"] = sim
    source = age(path).parent
    for trip in "01":
        lab = drafted(tmp_path / trip, source=source)
        assert lab.stages().ok
        with lab.hdf5() as file:
            assert file.attrs["sim"] is np.bool_(sim)
        source = lab.latest() / "hdf5"
