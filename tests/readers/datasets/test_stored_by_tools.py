"""Sets that the tools themselves wrote."""

import json
import subprocess

import numpy as np
import pytest

import read_back
from official import SCRIPTS, python_of
from stored import drafted, pictures, shown

pytestmark = pytest.mark.readers

RECORD = """
import sys
import numpy as np
from lerobot.datasets.lerobot_dataset import LeRobotDataset

root, first, end = sys.argv[1], *map(int, sys.argv[2:4])
frames, is_v3 = np.load(sys.argv[4]), hasattr(LeRobotDataset, "finalize")
features = {key: {"dtype": "float32", "shape": (2,), "names": ["a", "b"]} for key in ("observation.state", "action")}
for name, dtype in (("top", "video"), ("wrist", "image")):
    names = ["height", "width", "channels"]
    features[f"observation.images.{name}"] = {"dtype": dtype, "shape": frames.shape[1:], "names": names}
if first:
    dataset = (LeRobotDataset.resume if is_v3 else LeRobotDataset)("local/set", root=root, video_backend="pyav")
else:
    dataset = LeRobotDataset.create("local/set", 10, root=root, features=features, video_backend="pyav")
for episode in range(first, end):
    for number in range(5 * episode, 5 * episode + 5):
        values = np.array([number / 7, -number], "f4")
        row = {"observation.state": values, "action": 2 * values}
        row |= {f"observation.images.{name}": frames[number] for name in ("top", "wrist")}
        dataset.add_frame(row | {"task": f"task {episode}"}) if is_v3 else dataset.add_frame(row, f"task {episode}")
    dataset.save_episode()
if is_v3:
    dataset.finalize()
"""


@pytest.mark.parametrize("version", ["lerobot_v3", "lerobot_v21"])
def test_a_set_that_lerobot_records_and_resumes_gives_each_episode_once(tmp_path, version):
    frames = pictures(15).repeat(2, axis=1).repeat(2, axis=2)  # its encoder needs 64 pixels a side
    np.save(tmp_path / "frames.npy", frames)

    def record(first, end):
        words = [python_of(version), "-c", RECORD, tmp_path / "arm", str(first), str(end), tmp_path / "frames.npy"]
        done = subprocess.run(words, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-3000:]

    record(0, 2)
    lab = drafted(tmp_path)
    assert lab.stages().archived == 2
    record(2, 3)
    assert lab.stages().archived == 1
    episodes = read_back.hdf5(lab.latest() / "hdf5")
    assert [facts["task"] for _, facts in episodes] == ["task 0", "task 1", "task 2"]
    rows = {name: np.concatenate([each[name] for each, _ in episodes]) for name in episodes[0][0]}
    assert np.array_equal(rows["state"], np.array([[number / 7, -number] for number in range(15)], "f4"))
    assert np.array_equal(rows["action"], 2 * rows["state"])
    assert np.array_equal(rows["images/wrist"], frames)
    assert shown(rows["images/top"][:, ::2, ::2]) == list(range(15))


def test_depth_that_lerobot_records_is_what_lerobot_reads_back(tmp_path):
    done = subprocess.run([python_of("lerobot_v3"), SCRIPTS / "write_lerobot_depth.py", tmp_path], capture_output=True)
    assert done.returncode == 0, done.stderr[-3000:]
    for name in ("tiff-mm", "tiff-m", "video", "video-linear"):
        lab = drafted(tmp_path / f"{name}-lab", ("hdf5", "lerobot"), tmp_path / name)
        lab.stages()
        depth = np.concatenate([rows["depth/range"] for rows, _ in read_back.hdf5(lab.latest() / "hdf5")])
        assert not depth[:, :4].any(), "no reading stays no reading"
        assert np.allclose(depth[:, 4:], np.load(tmp_path / f"{name}.npy")[:, 4:], rtol=0, atol=1), name
        assert json.loads((lab.latest() / "lerobot/meta/info.json").read_text())["robot_type"] == "so101_follower"
