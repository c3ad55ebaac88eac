"""A converter's output cannot change without a bump.

If this fails, raise the converter's version in bagmill/converters.py and add the new digest to converter_pins.json.
An old version's digest is never edited: stores hold results that were made with it.
"""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest

import read_back
import rig
from aligned import Aligned
from bagmill.catalog.schema import MEASURED_COLUMNS
from bagmill.converters import VERSIONS
from bagmill.media.encoders import Encoder
from lab import Lab

PINS = json.loads(Path(__file__).with_name("converter_pins.json").read_text())

# They follow the capture's bytes or other converters' versions, not this converter.
NOT_PINNED = (
    "episode_id",
    "episode_key",
    "capture_id",
    "capture_sha256",
    "converter_version",
    "format_version",
    "record",
)


def plain(value):
    """Decoded values, coarse enough that a new library's last digit does not count."""
    if isinstance(value, dict):
        return {
            key: "-" if key in NOT_PINNED or "stats/observation.images" in key else plain(each)
            for key, each in sorted(value.items())
        }
    if isinstance(value, np.ndarray) and value.ndim == 4:
        return [value.shape, [rig.time_shown(each) for each in value], (value[:, -4, [10, -10]] // 64).tolist()]
    if isinstance(value, np.ndarray | np.generic):
        return [value.dtype.name, plain(value.tolist())]
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    return f"{round(value, 5) + 0.0:.5f}" if isinstance(value, float) else value


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    lab = Lab(
        tmp_path_factory.mktemp("pins"), rig.profile(observations={"pose": {"topic": "/tool_pose", "field": "pose"}})
    )
    corrections = {"joint_offsets": {"j2": 0.1}, "latency_s": {"top": 0.01}}
    lab.calibrate("cal", 1, **corrections)
    faults = {"jitter": 0.003, "shuffle": True, "silent": {"/top/image": (1.2, 1.6)}, "robot_clock": lambda t: t - 900}
    path = lab.record(
        "a.mcap", {"task": "pick", "success": "true", "n": "1"}, seconds=3, pose=True, camera_hz=29.97, **faults
    )
    lab.stages()
    aligned, formats = Aligned(path, lab.profile, **corrections), read_back.every_format(lab.latest())
    signals = {
        name: [each.names, [vars(track) for track in each.tracks]] for name, each in aligned.reading.signals.items()
    }
    files = {
        name: json.loads(next(lab.latest().rglob(name)).read_text())
        for name in ("info.json", "stats.json", "features.json")
    }
    del files["stats.json"]["observation.images.top"]
    return {
        "read": [signals, aligned.reading.metadata],
        "align": [aligned.schema.to_json(), [vars(each) | {"episode": vars(each.episode)} for each in aligned.pieces]],
        "quality": [
            lab.episodes().select(*MEASURED_COLUMNS, "findings").to_dicts(),
            json.loads((lab.latest() / "checks.json").read_text()),
        ],
        "video": [Encoder().options, [rows["images/top"] for rows, _ in formats["lerobot"]]],
        "hdf5": formats["hdf5"],
        "lerobot": [formats["lerobot"], files["info.json"], files["stats.json"]],
        "rlds": [formats["rlds"], files["features.json"]],
    }


@pytest.mark.parametrize("converter", VERSIONS)
def test_output_is_the_one_pinned_for_this_version(outputs, converter):
    digest = hashlib.sha256(json.dumps(plain(outputs[converter])).encode()).hexdigest()[:16]
    assert PINS[converter].get(str(VERSIONS[converter])) == digest, f"PIN {converter} {digest}\n{__doc__}"
