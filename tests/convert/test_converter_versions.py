"""A converter's output cannot change without a bump.

If this fails, raise the converter's version in bagmill/converters.py and add the new digest to converter_pins.json.
An old version's digest is never edited: stores hold results that were made with it.
"""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import footage
import read_back
import rig
import stored
from aligned import Aligned
from bagmill.catalog.schema import MEASURED_COLUMNS
from bagmill.converters import VERSIONS, code_version
from bagmill.media.encoders import Encoder
from lab import FORMATS, Lab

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
FACTS = ("capture_name", "steps", "duration_s", "flags", "task", "success", "sources")


def plain(value):
    """Decoded values, coarse enough that a new library's last digit does not count."""
    if isinstance(value, dict):
        return {
            key: "-" if key in NOT_PINNED or "stats/observation.images" in key else plain(each)
            for key, each in sorted(value.items())
        }
    if isinstance(value, np.ndarray) and value.ndim == 4:
        if value.shape[1:3] == (stored.HEIGHT, stored.WIDTH):
            return [value.shape, stored.shown(value)]
        return [value.shape, [rig.time_shown(each) for each in value], (value[:, -4, [10, -10]] // 64).tolist()]
    if isinstance(value, np.ndarray | np.generic):
        return [value.dtype.name, plain(value.tolist())]
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    return f"{round(value, 5) + 0.0:.5f}" if isinstance(value, float) else value


def plain_piece(piece):
    facts = piece.facts.to_json()
    facts |= {name: json.loads(facts[name]) for name in ("sources", "calibration")}
    episode = {name: value for name, value in vars(piece.episode).items() if name != "annotations" or value}
    described = {name: value for name, value in vars(piece).items() if name not in ("positions", "cutting")}
    return described | {"episode": episode, "facts": facts}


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
        "align": [aligned.schema.to_json(), list(map(plain_piece, aligned.pieces))],
        "quality": [
            lab.episodes().select(*MEASURED_COLUMNS, "findings").to_dicts(),
            json.loads((lab.latest() / "checks.json").read_text()),
        ],
        "thumbnails": [np.fromfile(path, np.uint8)[::97] // 64 for path in lab.store.glob("derived/glimpses/*/*/*.u8")],
        "video": [Encoder().options, [rows["images/top"] for rows, _ in formats["lerobot"]]],
        "hdf5": formats["hdf5"],
        "lerobot": [formats["lerobot"], files["info.json"], files["stats.json"]],
        "rlds": [formats["rlds"], files["features.json"]],
    }


def assert_pinned(name, version, output):
    digest = hashlib.sha256(json.dumps(plain(output)).encode()).hexdigest()[:16]
    assert PINS.get(name, {}).get(version) == digest, f"PIN {name}: {version}: {digest}\n{__doc__}"


@pytest.mark.parametrize("converter", VERSIONS)
def test_output_is_the_one_pinned_for_this_version(outputs, converter):
    assert_pinned(converter, str(VERSIONS[converter]), outputs[converter])


def two_robots(root, profile, other_profile):
    """The robots `arm` and `other`, with a dataset each."""
    lab = Lab(root, profile, settle_s=0)
    lab.settings["robots"]["other"] = {"source": "other", "profile": "other"}
    lab.settings["profiles"]["other"] = other_profile
    lab.settings["datasets"] = {name: {"where": f"robot = '{name}'", "formats": FORMATS} for name in ("arm", "other")}
    return lab


def resampled_set(root):
    """A LeRobot set with videos goes from 10 to 15 Hz, and a robomimic file with rewards from 20 to 15 Hz."""
    stored.write_lerobot(root / "arm/set", [14, 9])
    stored.add_robomimic(root / "other/lift.hdf5", [17])
    lerobot = {
        "state": {"arm": {"topic": "/observation.state", "field": "data"}},
        "action": {"arm": {"topic": "/action", "field": "data"}},
        "cameras": {"top": {"topic": "/observation.images.top"}},
    }
    robomimic = {
        "state": {"arm": {"topic": "/obs/robot0_joint_pos", "field": "data[0:2]"}},
        "action": {"arm": {"topic": "/actions", "field": "data[0:2]"}},
        "cameras": {"top": {"topic": "/obs/agentview_image"}},
        "reward": {"topic": "/rewards", "field": "data"},
        "terminated": {"topic": "/dones", "field": "data"},
        "sim_state": {"topic": "/states", "field": "data"},
    }
    return two_robots(root, lerobot | {"fps": 15}, robomimic | {"fps": 15})


def write_table(folder, start_s):
    """A CSV file with dated rows that jitter, a missing value, a quaternion that changes sign, and picture files."""
    t = np.arange(20) / 10 + np.sin(np.arange(20)) / 500
    quaternions = Rotation.from_rotvec(np.outer(t, [0, 0.3, 0.4])).as_quat() * np.where(t > 1, -1, 1)[:, None]
    columns = {"timestamp": rig.MARCH / rig.SECOND + start_s + t, "joint_0": t + start_s, "joint_1": -t / 2}
    columns |= {"action_0": t + start_s + 0.1, "action_1": -t / 2 - 0.05}
    columns |= {f"turn.{axis}": quaternions[:, index] for index, axis in enumerate("xyzw")}
    columns["joint_1"][7] = np.nan
    (folder / "wrist").mkdir(parents=True)
    rows = np.stack(list(columns.values()), axis=1)
    np.savetxt(folder / "data.csv", rows, "%.6f", ",", header=",".join(columns), comments="")
    for number, frame in enumerate(stored.pictures(20)):
        (folder / f"wrist/{number:03d}.png").write_bytes(stored.picture_file(frame, "PNG"))


def table(root):
    """One table keeps its rows, and another goes from 10 to 15 Hz."""
    write_table(root / "arm/episode_0", 0)
    write_table(root / "other/episode_1", 9)
    profile = {
        "state": {"arm": {"topic": "/joint", "field": "data"}},
        "action": {"arm": {"topic": "/action", "field": "data"}},
        "observations": {"turn": {"topic": "/turn", "field": "data"}},
        "cameras": {"wrist": {"topic": "/wrist"}},
    }
    return two_robots(root, profile | {"fps": 10}, profile | {"fps": 15})


def video_stream(root):
    """H.264 with B-frames, which the recorder joined three packets after a key frame."""
    lab, packets = Lab(root), footage.packets("h264", b_frames=2)
    footage.record(lab.source / "a.mcap", footage.video([None] * 3 + list(packets[3:]), "h264"))
    return lab


INPUTS = {"resampled set": resampled_set, "table": table, "video stream": video_stream}
CONVERTERS_OF = {
    "episodes": ("read", "align"),
    "quality": ("read", "align", "quality"),
    "hdf5": ("read", "align", "hdf5"),
    "lerobot": ("read", "align", "video", "lerobot"),
    "rlds": ("read", "align", "rlds"),
}


@pytest.fixture(scope="module", params=INPUTS)
def other_input(request, tmp_path_factory):
    """The input's name, and what a user can get of it after a run."""
    lab = INPUTS[request.param](tmp_path_factory.mktemp("pins"))
    assert lab.stages().ok, lab.captures()["reason"].to_list()
    rows = lab.episodes().sort("robot", "capture_name")
    assert all(row["reason"] is None for row in rows.to_dicts())
    made = {
        "episodes": [rows.select(FACTS).to_dicts()],
        "quality": rows.select(*MEASURED_COLUMNS, "findings").to_dicts(),
    }
    for episode in map(lab.mill.episode, rows["episode_id"]):
        frames = {camera: episode.frames(camera)[:] for camera in lab.profile["cameras"]}
        made["episodes"].append([episode.names, episode.time_ns, episode.values, episode.stamps, frames])
    for dataset in lab.settings["datasets"]:
        for name, episodes in read_back.every_format(lab.latest(dataset)).items():
            made.setdefault(name, []).extend(steps for steps, _ in episodes)
    return request.param, made


@pytest.mark.parametrize("output", CONVERTERS_OF)
def test_sets_tables_and_video_give_what_is_pinned_for_their_converters(other_input, output):
    name, made = other_input
    assert_pinned(f"{name}: {output}", code_version(*CONVERTERS_OF[output]), made[output])
