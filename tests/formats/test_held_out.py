"""Held-out episodes lie where no trainer takes them for training data, and count in no statistic."""

import json
import shutil
import tarfile

import numpy as np
import pytest

import read_back
import rig
from bagmill.commands.lineage import trace_copy
from bagmill.store.store import Store
from bagmill.store.versions import latest_version
from bagmill.training import StepDataset, TrainingError
from bagmill.viewer.dataset_page import describe
from checkout import TESTS
from lab import FORMATS, Lab

SIDES = ["train", "valid", "train", "valid"]


def sided_lab(root, sides, cameras=("top",)):
    """The gripper's command is the capture's number, and a hundred more where it is held out."""
    lab = Lab(root, rig.profile(cameras, fps=10))
    lab.dataset["valid"] = 0.5
    for number, side in enumerate(sides):
        command = number + 100 * (side == "valid")
        path = lab.record(f"{number}.mcap", seconds=1.2 + number / 10, camera_hz=10, gripper=((0, command),))
        path.with_suffix(".json").write_text(json.dumps({"masks": [side]}))
    return lab


def commands(steps):
    return [int(steps[rows[0]]["action"][2]) for rows in steps.ranges]


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = sided_lab(tmp_path_factory.mktemp("sides"), SIDES)
    lab.calibrate("cal-01", 1, joint_offsets={"j2": 0.1})
    lab.outcome = lab.stages().datasets["all"]
    return lab


@pytest.mark.parametrize("name", ["hdf5", "lerobot"])
def test_a_format_that_is_read_whole_has_a_folder_for_each_side(lab, name):
    for folder, expected in (name, [0, 2]), (f"valid/{name}", [101, 103]):
        episodes = getattr(read_back, name)(lab.latest() / folder)
        assert [rows["action"][0, 2] for rows, _ in episodes] == expected
        assert list((lab.latest() / folder).glob("calibrations/*/*"))
        for rows, _ in episodes:
            shown = [rig.time_shown(each) for each in rows["images/top"]]
            assert np.allclose(shown, rows["state"][:, 0] / rig.RAMP, atol=0.051)


def test_the_version_names_both_sides(lab):
    assert lab.manifest()["split"].to_list() == SIDES
    assert lab.outcome.folders == ("hdf5", "lerobot", "rlds", "valid/hdf5", "valid/lerobot")
    store = Store(lab.store)
    assert tuple(describe(store, latest_version(store, "all"))["folders"]) == lab.outcome.folders
    assert lab.mill.verify().faults == []


def test_both_sides_are_normalised_by_the_training_steps(lab):
    actions = np.concatenate([rows["action"] for rows, _ in read_back.hdf5(lab.latest() / "hdf5")])
    for folder in "lerobot", "valid/lerobot":
        found = json.loads((lab.latest() / folder / "meta/stats.json").read_text())
        assert found["action"]["max"][2] == 2
        assert np.allclose(found["action"]["mean"], actions.mean(axis=0))
        assert found["observation.images.top"]["count"] == [len(actions)]


@pytest.mark.parametrize("name", [*FORMATS, "."])
def test_a_step_dataset_finds_either_side_from_the_usual_folders(lab, name):
    assert commands(StepDataset(lab.latest() / name, split="train")) == [0, 2]
    assert commands(StepDataset(lab.latest() / name, split="valid")) == [101, 103]
    steps = StepDataset(lab.latest() / name)
    assert commands(steps) == [0, 101, 2, 103]
    for obs in (steps[rows[-1]]["obs"] for rows in steps.ranges):
        assert rig.time_shown(obs["top"]) == pytest.approx(obs["state"][0] / rig.RAMP, abs=0.051)


def test_a_copy_of_one_side_says_where_the_other_is(lab, tmp_path):
    copy = shutil.copytree(lab.latest() / "lerobot", tmp_path / "lerobot")
    assert commands(StepDataset(copy)) == [0, 2]
    assert commands(StepDataset(lab.latest() / "valid")) == [101, 103]
    with pytest.raises(TrainingError, match="in the folder `valid` of its version"):
        StepDataset(copy, split="valid")


@pytest.mark.parametrize(
    ("part", "numbers"),
    [(".", "0123"), ("rlds", "0123"), ("hdf5", "02"), ("lerobot", "02"), ("valid", "13"), ("valid/lerobot", "13")],
)
def test_a_copy_is_traced_to_the_episodes_that_it_holds(lab, tmp_path, part, numbers):
    found = lab.mill.lineage(shutil.copytree(lab.latest() / part, tmp_path / "copy"))
    assert [each["capture_name"] for each in found["episodes"]] == [f"{number}.mcap" for number in numbers]
    assert found["published_as"] == "all/v1"


def test_lineage_gives_an_episodes_number_on_its_side(lab):
    [version] = lab.mill.lineage("3.mcap")["datasets"]
    assert (version["indices"], version["on_side"]) == ([3], [("valid", 1)])


@pytest.mark.parametrize(
    ("side", "folders"), [("train", ("hdf5", "lerobot")), ("valid", ("valid/hdf5", "valid/lerobot"))]
)
def test_an_empty_side_has_no_folder(tmp_path, side, folders):
    lab = sided_lab(tmp_path, [side], cameras=())
    lab.dataset["formats"] = ["hdf5", "lerobot"]
    assert lab.stages().datasets["all"].folders == folders
    assert len(StepDataset(lab.latest(), split=side).episodes) == len(trace_copy(lab.latest())["episodes"]) == 1


def test_a_version_with_both_sides_in_one_folder_is_still_read(tmp_path):
    with tarfile.open(TESTS / "store/released/format-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="tar")
    version = tmp_path / "store/datasets/all/v3"
    listed = json.loads((version / "hdf5/bagmill.json").read_text())["episodes"]
    assert {each["split"] for each in listed} == {"train", "valid"}
    for name in FORMATS:
        for split in "train", "valid":
            ids = [each.id for each in StepDataset(version / name, split=split).episodes]
            assert ids == [each["episode_id"] for each in listed if each["split"] == split]
