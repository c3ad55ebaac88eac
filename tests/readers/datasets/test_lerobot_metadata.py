"""What a LeRobot set says of itself as a whole: its robot, and the parts of its vectors."""

import json

import numpy as np

import read_back
from bagmill.readers.datasets.lerobot_modality import named_parts
from stored import drafted, numbers, write_lerobot


def test_the_robot_type_and_the_parts_go_on_to_an_export(tmp_path):
    write_lerobot(tmp_path / "arm", [6], "v2.1")
    info = json.loads((tmp_path / "arm/meta/info.json").read_text()) | {"robot_type": "so100"}
    for key in ("observation.state", "action"):
        info["features"][key]["shape"] = [2]
    parts = {"gripper": {"start": 1, "end": 2}, "single_arm": {"start": 0, "end": 1}}
    modality = {"state": parts, "action": parts, "video": {"front": {"original_key": "observation.images.top"}}}
    (tmp_path / "arm/meta/info.json").write_text(json.dumps(info))
    (tmp_path / "arm/meta/modality.json").write_text(json.dumps(modality))
    lab = drafted(tmp_path)
    lab.dataset["formats"] = {"hdf5": {}, "lerobot": {"version": "v2.1"}}
    lab.stages()
    info, modality = (json.loads((lab.latest() / f"lerobot/meta/{n}.json").read_text()) for n in ("info", "modality"))
    assert (info["robot_type"], info["features"]["action"]["names"]) == ("so100", ["a", "b"])
    assert (modality["state"], modality["action"], list(modality["video"])) == (parts, parts, ["front"])
    assert np.array_equal(read_back.hdf5(lab.latest() / "hdf5")[0][0]["state"], numbers(0, 6, 2))


def test_parts_that_overlap_or_leave_gaps_still_give_each_value_once():
    ranges = {"all": (1, 6), "arm": (1, 4), "left hand": (4, 6), "beyond": (6, 99), "text": ("0", None)}
    modality = {"state": {name: {"start": start, "end": end} for name, (start, end) in ranges.items()}, "action": 3}
    parts = named_parts(modality, {"observation.state": {"shape": [7]}})
    assert [(part.name, part.field) for part in parts] == [
        ("values_0", "data[0:1]"),
        ("arm", "data[1:4]"),
        ("left_hand", "data[4:6]"),
        ("values_6", "data[6:7]"),
    ]
