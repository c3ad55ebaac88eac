"""Files as they lie in people's repositories."""

import json

import h5py
import numpy as np
import pytest
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

import rig
import stored
from aligned import Aligned
from bagmill.draft.project_file import write_draft
from bagmill.errors import BagmillError, CaptureError
from bagmill.overview.capture import take_overview
from bagmill.overview.given_paths import captures_at
from bagmill.readers.message import Channel
from bagmill.readers.messages.decoders.choice import decoder

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12345\n"
CONTROLLER = "control_msgs/msg/JointTrajectoryControllerState"


@pytest.mark.parametrize(
    ("points", "multi_dof"),
    [
        ("reference feedback error output desired actual", True),
        ("desired actual error", True),
        ("desired actual error", False),
    ],
)
def test_a_controllers_state_is_read_without_its_definition_in_each_of_its_forms(points, multi_dof):
    names = points.split()
    lines = ["std_msgs/Header header", "string[] joint_names"]
    lines += [f"trajectory_msgs/JointTrajectoryPoint {name}" for name in names]
    if multi_dof:
        lines += ["string[] multi_dof_joint_names"]
        lines += [f"trajectory_msgs/MultiDOFJointTrajectoryPoint multi_dof_{name}" for name in names]
    store = get_typestore(Stores.ROS2_HUMBLE)
    store.register(get_types_from_msg("\n".join(lines), CONTROLLER))
    fields = {"joint_names": ["a"]} | {name: {"positions": [number]} for number, name in enumerate(names)}
    data = store.serialize_cdr(rig.build(store, CONTROLLER, fields), CONTROLLER)
    found = decoder(Channel("/state", CONTROLLER, "cdr", "", b""))(memoryview(data))
    assert [getattr(found, name).positions[0] for name in names] == list(range(len(names)))


@pytest.mark.parametrize(
    "name", ["run.mcap", "run.bag", "run.db3", "episode_0.hdf5", "episode_0.parquet", "episode_0.csv"]
)
def test_a_git_lfs_pointer_is_named_as_the_cause(tmp_path, name):
    (tmp_path / name).write_text(POINTER)
    with pytest.raises(BagmillError, match=r"Git LFS pointer.*git lfs pull"):
        write_draft(tmp_path, tmp_path)


@pytest.mark.parametrize("pattern", ["meta/info.json", "meta/*.jsonl", "data/*/*.parquet", "videos/*/*/*.mp4"])
def test_so_is_one_within_a_set(tmp_path, pattern):
    for path in stored.write_lerobot(tmp_path / "set", [3], "v2.1").glob(pattern):
        path.write_text(POINTER)
    with pytest.raises(BagmillError, match=r"Git LFS pointer.*git lfs pull"):
        write_draft(tmp_path / "set", tmp_path)


def test_a_lerobot_2_set_may_call_its_chunks_as_version_3_does(tmp_path):
    info = stored.write_lerobot(tmp_path, [3, 4], "v2.1", camera=None) / "meta/info.json"
    template = "data/chunk-{chunk_index:03d}/episode_{episode_index:06d}.parquet"
    info.write_text(json.dumps(json.loads(info.read_text()) | {"data_path": template}))
    assert [take_overview(each.files).stepping.steps for each in captures_at(tmp_path)] == [3, 4]


def test_an_empty_recording_is_not_blamed_on_the_profile(tmp_path):
    with pytest.raises(CaptureError, match="it has no messages: the recorder heard no topic"):
        Aligned(rig.write(tmp_path / "a.mcap", []), rig.profile())


def test_episodes_laid_end_to_end_are_not_taken_for_one(tmp_path):
    def steps(terminals):
        with h5py.File(path := tmp_path / "maze.hdf5", "w") as file:
            file.update(observations=np.zeros((4, 2)), actions=np.zeros((4, 2)), terminals=np.array(terminals, bool))
        return [take_overview(entry.files).stepping.steps for entry in captures_at(path)]

    assert steps([0, 0, 1, 1]) == [4]
    assert steps([[0, 0], [0, 0], [1, 0], [1, 1]]) == [4], "a column for each of two agents"
    assert steps([0, 1, 0, 1]) == [2, 2]
    with pytest.raises(CaptureError, match="'terminals' mark 2 episodes"):
        take_overview([tmp_path / "maze.hdf5"])
