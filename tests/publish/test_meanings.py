"""What a command's values are, and how a rotation is written, holds through deltas, rates, joins and imports."""

import json
import shutil
from fractions import Fraction

import numpy as np
import pyarrow.parquet as pq
import pytest
import yaml
from scipy.spatial.transform import Rotation

import rig
from bagmill.draft.project_file import write_draft
from bagmill.errors import DatasetError
from bagmill.model.episode import Episode, EpisodeSchema, Feature
from bagmill.project.action_forms import ActionForm
from bagmill.publish.actions import formed_part
from bagmill.training import StepDataset
from lab import FORMATS, Lab
from mixed import add_robot, column, set_lab, wandering, write_take
from stored import drafted, write_lerobot

STEPS = 36
PLACES = wandering(1, STEPS + 1, 3).astype(float)
# Near half a turn, where every form of rotation leaps.
TURNS = Rotation.from_rotvec(np.random.default_rng(2).normal(size=(STEPS + 1, 3)) / 9) * Rotation.from_rotvec(
    [3.1, 0, 0]
)
SHIFTS, GRIPPER = np.diff(PLACES, axis=0), np.arange(STEPS) > 16
POSE = ["x", "y", "z", "qx", "qy", "qz", "qw"]
FORMS = {
    "rx ry rz": lambda turns: turns.as_rotvec(),
    "rx ry rz rw": lambda turns: turns.as_quat(canonical=True),
    "roll pitch yaw": lambda turns: turns.as_euler("xyz"),
    "yaw pitch roll": lambda turns: turns.as_euler("ZYX"),
    "r00 r01 r02 r10 r11 r12": lambda turns: turns.as_matrix()[:, :2].reshape(-1, 6),
}


def formed(names, rows, **form):
    schema = EpisodeSchema(Fraction(30), (Feature("state.tool", "float64", tuple(names.split())),), ())
    part = formed_part("arm", ActionForm(delta="tool", **form), schema)
    return part, part.values(Episode(np.arange(len(rows)), {"state.tool": rows}, {}, {}))[:-1]


@pytest.mark.parametrize("names", FORMS)
@pytest.mark.parametrize(("frame", "rotation"), [(None, None), ("tool", None), ("base", "rpy")])
def test_a_delta_of_any_form_of_pose_is_a_rotation_and_turns_back(names, frame, rotation):
    rows = np.c_[PLACES, FORMS[names](TURNS), PLACES[:, 0]]
    part, deltas = formed(f"x y z {names} grip", rows, frame=frame, rotation=rotation)
    back, written = TURNS[:-1].inv(), "roll pitch yaw" if rotation else names
    shifts, turns = (back.apply(SHIFTS), back * TURNS[1:]) if frame == "tool" else (SHIFTS, TURNS[1:] * back)
    assert part.feature.names == tuple(f"delta_{name}" for name in f"x y z {written} grip".split())
    assert np.allclose(deltas, np.c_[shifts, FORMS[written](turns), SHIFTS[:, 0]])
    targets = part.targets(deltas, rows[0], 1.0)
    if "rw" in names:  # q and -q are one rotation
        targets[:, 3:7] *= np.sign(targets[:, 6:7])
    assert np.allclose(targets, rows[1:])


def test_joints_are_no_rotation_and_degrees_are_refused():
    assert np.allclose(formed("wrist_roll wrist_pitch wrist_yaw", PLACES)[1], SHIFTS)
    with pytest.raises(DatasetError, match=r"`scale` of 0\.0174533"):
        formed("x y z roll pitch yaw", np.c_[PLACES, TURNS.as_euler("xyz", degrees=True)])


def summed(rows):
    return rows.reshape(-1, 3, rows.shape[1]).sum(axis=1)


def actions(lab):
    with lab.hdf5() as file:
        return file["action"][()]


def test_a_gripper_among_unnamed_deltas_is_not_summed(tmp_path):
    lab = set_lab(tmp_path, action={"delta_ee": column("action")})
    lab.dataset["fps"] = 10
    write_take(lab.source / "take.hdf5", qpos=wandering(7, STEPS, 2), action=np.c_[SHIFTS, GRIPPER])
    lab.stages()
    assert np.allclose(actions(lab), np.c_[summed(SHIFTS), GRIPPER[::3]])


@pytest.mark.parametrize("where", ["profile", "dataset"])
def test_deltas_are_summed_at_a_lower_rate_also_along_a_blocked_axis(tmp_path, where):
    lab = set_lab(tmp_path, action={"arm": column("action", ["x", "y", "z", "gripper"])})
    getattr(lab, where)["fps"] = 10
    deltas = np.c_[SHIFTS[:, :2], np.full(STEPS, -0.002)]
    write_take(lab.source / "take.hdf5", {"fps": 30}, qpos=PLACES[:-1, :2], action=np.c_[deltas, GRIPPER])
    lab.stages()
    assert np.allclose(actions(lab), np.c_[summed(deltas), GRIPPER[::3]])


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"fps": 20, "action": {"arm": column("action", kind="delta")}}, "summed only over whole rows"),
        ({"fps": 10}, "Give that part a `kind`"),
        ({"action": {"arm": column("action", field="data[5:7]")}}, "3 values, and data[5:7] takes none"),
    ],
)
def test_what_a_profile_cannot_give_is_refused(tmp_path, changes, reason):
    lab = set_lab(tmp_path, **changes)
    write_take(lab.source / "take.hdf5", {"fps": 30}, qpos=PLACES[:-1], action=SHIFTS * 7)
    assert reason in str(lab.stages().failures)


def test_a_bags_deltas_are_not_sampled_at_another_rate(tmp_path):
    lab = Lab(tmp_path, rig.profile(()) | {"fps": 5}, ["hdf5"])
    lab.profile["action"]["arm"]["kind"] = "delta"
    lab.record("0.mcap", seconds=1.5)
    assert "would lose or repeat some" in str(lab.stages().failures)


@pytest.mark.parametrize(("pad", "scale", "kind"), [(False, 1, {}), (True, 7, {}), (True, 1, {"kind": "velocity"})])
def test_positions_and_deltas_never_share_a_column(tmp_path, pad, scale, kind):
    lab = set_lab(tmp_path)
    lab.dataset["pad"] = pad
    write_take(lab.source / "take.hdf5", qpos=PLACES[:-1], action=PLACES[1:])
    lab.stages()
    other = add_robot(lab, "other", lab.profile | {"action": {"arm": column("action", **kind)}})
    write_take(other / "take.hdf5", qpos=PLACES[:-1] + 1, action=SHIFTS * scale)
    [left_out] = lab.stages().datasets["all"].left_out
    assert left_out.capture.startswith("other/")
    assert "where the other episodes have a position" in left_out.reason


def test_sets_under_one_profile_are_judged_apart(tmp_path):
    for name, commands in ("positions", PLACES[1:]), ("shifts", SHIFTS):
        lab = set_lab(tmp_path / name, ["lerobot"])
        write_take(lab.source / "take.hdf5", qpos=PLACES[:-1] + (name == "shifts"), action=commands)
        lab.stages()
        shutil.copytree(lab.latest() / "lerobot", tmp_path / "both/arm" / name, copy_function=shutil.copyfile)
    outcome = drafted(tmp_path / "both").stages().datasets["all"]
    assert outcome.episodes == 1
    assert "another kind of command" in outcome.left_out[0].reason


def test_gr00t_gets_the_rows_of_a_pose_in_euler_angles(tmp_path):
    state = {"tool": column("qpos", ["x", "y", "z", "roll", "pitch", "yaw"])}
    lab = set_lab(tmp_path, {"lerobot": {"version": "v2.1"}}, state=state, action={})
    lab.dataset["actions"] = {"arm": {"pose": "tool", "rotation": "6d_rows"}}
    write_take(lab.source / "take.hdf5", qpos=np.c_[PLACES, TURNS.as_euler("xyz")])
    lab.stages()
    table, rows = pq.read_table(lab.latest() / "lerobot/data"), np.c_[PLACES, TURNS.as_matrix()[:, :2].reshape(-1, 6)]
    assert np.allclose(table["source.state.tool_6d_rows"].to_pylist(), rows, atol=1e-6)
    assert np.allclose(table["action"].to_pylist()[:-1], rows[1:], atol=1e-6)


def test_joining_by_number_and_unlike_units_are_told(tmp_path):
    lab = set_lab(tmp_path)
    lab.dataset["pad"] = True
    write_take(lab.source / "take.hdf5", qpos=PLACES)
    write_take(add_robot(lab, "other", lab.profile) / "take.hdf5", qpos=wandering(5, STEPS, 4) * 1000)
    outcome = lab.stages().datasets["all"]
    assert "arm_N by their number, although its robots have 3, 4" in outcome.notes[0]
    assert "give a profile a `scale`" in outcome.failed_checks["same_units"]


def copied(lab, folder):
    """The root of another project, whose source is one of the lab's exports."""
    root = lab.root.parent / f"from_{folder}"
    shutil.copytree(lab.latest() / folder, root / "arm", copy_function=shutil.copyfile)
    return root


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """Deltas in the tool's frame, of an arm with a camera and of another with one more value."""
    lab = set_lab(
        tmp_path_factory.mktemp("exported") / "first", FORMATS, state={"tool": column("qpos", POSE)}, action={}
    )
    lab.profile["cameras"] = {"top": {"topic": "/images/top"}}
    lab.dataset |= {"pad": True, "actions": {"arm": {"delta": "tool", "frame": "tool", "rotation": "axis_angle"}}}
    poses, pictures = np.c_[PLACES, TURNS.as_quat()], np.random.default_rng(0).integers(0, 255, (7, 32, 32, 3), "u1")
    write_take(lab.source / "take.hdf5", qpos=poses[:7], **{"images/top": pictures})
    state = lab.profile["state"] | {"lift": column("lift")}
    write_take(add_robot(lab, "other", {"fps": 30, "state": state}) / "take.hdf5", qpos=poses[9:16], lift=PLACES[:7, 0])
    assert lab.stages().datasets["all"].episodes == 2
    return lab


@pytest.mark.parametrize("name", FORMATS)
def test_an_export_keeps_its_masks_and_its_frame_when_imported(exported, name):
    lab = drafted(copied(exported, name))
    lab.profile["action"]["command"]["names"] = [f"delta_{axis}" for axis in ("x", "y", "z", "rx", "ry", "rz")]
    lab.dataset["fps"] = 10
    assert "`pad: true`" in lab.stages().datasets["all"].reason
    lab.dataset["pad"] = True
    assert lab.stages().datasets["all"].episodes == 2
    steps = StepDataset(lab.latest() / "hdf5")
    items = sorted((steps[rows[0]] for rows in steps.ranges), key=lambda item: not item["present"]["top"])
    assert [(item["present"]["top"], item["present"]["state"][-1]) for item in items] == [(True, False), (False, True)]
    back = TURNS[0].inv()
    expected = [*back.apply(PLACES[3] - PLACES[0]), *(back * TURNS[3]).as_rotvec()]
    assert np.allclose(items[0]["action"], expected, atol=1e-5)


def test_gr00ts_deltas_are_chained_and_stay_deltas(tmp_path):
    lab = set_lab(tmp_path / "first", {"lerobot": {"version": "v2.1"}})
    turns = (TURNS[1:] * TURNS[:-1].inv()).as_rotvec()
    write_take(lab.source / "take.hdf5", qpos=wandering(7, STEPS, 2), action=np.c_[SHIFTS, turns, GRIPPER])
    lab.stages()
    parts = {
        "shift": {"start": 0, "end": 3, "absolute": False},
        "turn": {"start": 3, "end": 6, "absolute": False, "rotation_type": "axis_angle"},
        "gripper": {"start": 6, "end": 7},
    }
    root = copied(lab, "lerobot")
    (root / "arm/meta/modality.json").write_text(json.dumps({"action": parts}))
    again = drafted(root)
    again.dataset["formats"] = lab.dataset["formats"]
    assert [part.pop("kind", None) for part in again.profile["action"].values()] == ["delta", "delta", None]
    again.dataset["fps"] = 10
    again.stages()
    expected = np.c_[summed(SHIFTS), (TURNS[3::3] * TURNS[:-1:3].inv()).as_rotvec(), GRIPPER[::3]]
    assert np.allclose(pq.read_table(again.latest() / "lerobot/data")["action"].to_pylist(), expected, atol=1e-5)
    assert json.loads((again.latest() / "lerobot/meta/modality.json").read_text())["action"] == parts


def test_held_out_padding_has_the_training_sets_statistics(tmp_path):
    lab = set_lab(tmp_path, {"lerobot": {"version": "v2.1"}})
    lab.dataset |= {"pad": True, "valid": {"where": "robot = 'other'"}}
    write_take(lab.source / "take.hdf5", qpos=PLACES)
    write_take(add_robot(lab, "other", lab.profile) / "take.hdf5", qpos=wandering(5, STEPS, 2))
    lab.stages()
    stats = json.loads((lab.latest() / "valid/lerobot/meta/episodes_stats.jsonl").read_text())["stats"]["action"]
    assert np.allclose(stats["std"], [*wandering(5, STEPS, 2).std(axis=0), PLACES[:, 2].std()], atol=1e-6)


def test_init_gives_sets_of_other_rates_or_values_a_profile_each(tmp_path):
    for number, name in enumerate(("first", "slower", "renamed")):
        write_lerobot(tmp_path / "sets" / name, [6 + number], "v2.1")
        info = json.loads((path := tmp_path / "sets" / name / "meta/info.json").read_text())
        info["fps"] /= 2 if name == "slower" else 1
        info["features"]["action"]["names"] = ["left", "right"] if name == "renamed" else ["a", "b"]
        path.write_text(json.dumps(info))
    assert len(yaml.safe_load(write_draft(tmp_path / "sets", tmp_path / "draft").path.read_text())["profiles"]) == 3
