"""A profile takes the same from a set's arrays as from a bag's messages: fields, names, functions, labels and marks."""

import h5py
import numpy as np
import pytest

from bagmill.align.assembler import align
from bagmill.project.calibration import Corrections
from bagmill.project.named_files import NamedFiles
from bagmill.project.profile import Profile
from bagmill.readers.captures import read_capture
from bagmill.readers.datasets.identity import identity_of

ROWS = np.arange(60)
JOINTS = np.column_stack([np.sin(ROWS / 10), np.cos(ROWS / 10), ROWS / 90])
FUNCTIONS = b"""
def doubled(row):
    return {name: 2 * value for name, value in zip(row.names, row.data)}

def first_byte(row):
    return row.data[0] + row.width
"""


@pytest.fixture
def aligned(tmp_path):
    with h5py.File(path := tmp_path / "episode_0.hdf5", "w") as file:
        file["qpos"] = JOINTS.astype(">f8")
        file["qpos"].attrs["names"] = ["a", "b", "c"]
        file["ticks"] = ROWS.astype(np.uint64) + np.uint64(2**63)
        file["recording"] = (ROWS >= 5) & (ROWS < 25) | (ROWS >= 35)
        file["task"] = [b"pick" if row < 30 else b"place" for row in ROWS]
        file["top"] = np.broadcast_to(ROWS[:, None, None, None], (60, 8, 16, 3)).astype(np.uint8)

    def run(**settings):
        profile = Profile.model_validate({"fps": 10, "state": {"arm": {"topic": "qpos", "field": "data"}}} | settings)
        return align(read_capture([path], profile, NamedFiles(contents={"lab.py": FUNCTIONS})), profile, Corrections())

    return run


@pytest.mark.parametrize(
    ("mapping", "names", "expected"),
    [
        ({"topic": "qpos", "field": "data", "names": ["c", "a"]}, ("c", "a"), JOINTS[:, [2, 0]]),
        ({"topic": "qpos", "field": "data[1:]", "scale": [2, 3]}, ("b", "c"), JOINTS[:, 1:] * [2, 3]),
        ({"topic": "qpos"}, ("data.a", "data.b", "data.c"), JOINTS),
        ({"topic": "ticks", "field": "data[0]"}, ("it",), [[2**63 + row] for row in range(60)]),
        ({"topic": "qpos", "function": "lab.py:doubled"}, ("a", "b", "c"), 2 * JOINTS),
        ({"topic": "top", "function": "lab.py:first_byte"}, ("it",), ROWS[:, None] + 16),
    ],
)
def test_a_mapping_takes_its_numbers_from_an_array(aligned, mapping, names, expected):
    alignment = aligned(observations={"it": mapping})
    assert alignment.schema.group("observations")[0].names == names
    assert alignment.pieces[0].episode.values["observations.it"].tolist() == np.asarray(expected).tolist()


def test_a_column_of_flags_divides_the_rows_and_a_column_of_texts_labels_them(aligned):
    marks = {"by": "topic", "topic": "recording", "field": "data[0]"}
    first, second = aligned(episodes=marks, labels={"task": {"topic": "task"}}).pieces
    assert (first.labels, second.labels) == ({"task": "pick"}, {"task": "place"})
    assert first.episode.values["state.arm"] == pytest.approx(JOINTS[5:25])
    assert second.episode.values["state.arm"] == pytest.approx(JOINTS[35:])


def test_an_episode_has_the_hashes_under_which_existing_stores_archived_it(tmp_path):
    rows = np.arange(40)
    np.savez(
        path := tmp_path / "a.npz",
        time=1_772_000_000 + rows / 8,
        state=np.c_[rows, -rows].astype(">f4"),
        held=rows > 9,
        word=np.where(rows < 20, "go", "stop"),
        top=np.arange(40 * 8 * 8 * 3).reshape(40, 8, 8, 3).astype("u1"),
        task="pick",
    )
    identity = identity_of([path], pictures=True)
    assert (identity.whole[:16], identity.numbers[:16]) == ("ff2d93129fcd5ccd", "33ba2091397c447a")
    assert (identity.cameras, identity.start_ns) == (1, 1_772_000_000 * 10**9)
