"""`pad`, `cameras` and `fps` join unlike robots, and recordings with imported sets."""

import json

import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest

import read_back
import rig
from bagmill.errors import ProjectError
from bagmill.model.episode import CameraSpec, EpisodeSchema, Feature
from bagmill.model.padding import Padding
from bagmill.project.datasets import Dataset
from bagmill.publish.camera_choice import chosen_cameras
from bagmill.publish.joining import paddings_of
from bagmill.training import StepDataset
from lab import FORMATS, Lab
from mixed import add_robot, add_take, column, mixed_lab, set_lab, wandering, write_take
from simulated import simulated_lab


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = mixed_lab(tmp_path_factory.mktemp("mixed"))
    others = {"hdf5": {"layout": "robomimic"}, "lerobot": {"version": "v2.1"}, "rlds": {"layout": "robomimic"}}
    lab.settings["datasets"]["others"] = lab.dataset | {"formats": others, "valid": 0}
    lab.outcome = lab.stages().datasets
    assert [outcome.episodes for outcome in lab.outcome.values()] == [4, 4], lab.outcome
    return lab


def described(lab, folder="hdf5"):
    return json.loads((lab.latest() / folder / "bagmill.json").read_text())


def by_robot(lab, name, folder=None):
    episodes = getattr(read_back, name)(lab.latest() / (folder or name))
    return {about["robot"]: rows for (rows, _), about in zip(episodes, described(lab)["episodes"], strict=True)}


@pytest.mark.parametrize("name", ["hdf5", "lerobot"])
def test_values_and_pictures_stand_under_their_names_with_zeros_for_the_rest(lab, name):
    place, (arm, public) = described(lab)["names"]["state"].index, map(by_robot(lab, name).get, ("arm", "public"))
    times = (arm["time_ns"] - rig.MARCH) % (3600 * rig.SECOND) / rig.SECOND
    assert np.allclose(np.diff(times), 0.1)
    for joint, truth in rig.joints_at(times).items():
        assert np.allclose(arm["state"][:, place(joint)], truth, atol=1e-4)
    assert np.allclose([rig.time_shown(picture) for picture in arm["images/main"]], times, atol=0.02)
    assert np.array_equal(public["state"][:, [place("lift"), place("j2"), place("j1")]], lab.states[0][::2])
    assert [rig.time_shown(picture) for picture in public["images/main"]] == [0, 0.2, 0.4, 0.6, 0.8]
    padding = arm["state"][:, place("lift")], public["state"][:, place("finger")], public["observations/tool"]
    assert not any(values.any() for values in padding)
    assert public["images/wrist"].max() <= (name == "lerobot"), "video rounds"
    assert public["reward"].ravel().tolist() == [1, 5, 9, 13, 8]
    assert np.flatnonzero(arm["reward"]).tolist() == [len(times) - 1], "it follows from the label `success`"


@pytest.mark.parametrize("name", FORMATS)
def test_a_step_dataset_gives_each_robots_masks(lab, name):
    steps = StepDataset(lab.latest() / name, split="train")
    items = sorted((steps[rows[-1]] for rows in steps.ranges), key=lambda item: bool(item["present"]["wrist"]))
    for item, lacking in zip(items, ("finger", "lift"), strict=True):
        for group in "state", "action":
            assert item["present"][group].tolist() == [joint != lacking for joint in steps.names[group]]
        is_arm = lacking == "lift"
        assert item["present"]["tool"].tolist() == [is_arm] * 7
        assert (item["present"]["main"], item["obs"]["wrist"].max() > 1, item["intervention"]) == (
            True,
            is_arm,
            not is_arm,
        )


def test_every_layout_holds_the_masks(lab):
    number = [about["robot"] for about in described(lab)["episodes"]].index("public")
    mask = [joint != "finger" for joint in described(lab)["names"]["state"]]
    with lab.hdf5(number) as file:
        assert file["present/state"][()].tolist() == file["present/action"][()].tolist() == mask
        assert (file["present/cameras/main"][()], file["present/cameras/wrist"][()]) == (True, False)
        assert list(json.loads(file.attrs["camera_ids"])) == ["main"]
    table = pq.read_table(lab.latest() / "lerobot/data", filters=[("episode_index", "=", number)])
    assert (table["present.state"].to_pylist(), table["present.cameras.wrist"].to_pylist()) == ([mask] * 5, [False] * 5)
    with h5py.File(lab.latest("others") / "hdf5/dataset.hdf5") as file:
        demos = [demo for demo in file["data"].values() if demo.attrs["robot"] == "public"]
        assert [demo["present/state"][()].tolist() for demo in demos] == [mask] * 2


def test_statistics_leave_the_padding_out(lab):
    stats, episodes = json.loads((lab.latest() / "lerobot/meta/stats.json").read_text()), by_robot(lab, "hdf5")
    place = described(lab)["names"]["state"].index
    for joint, robots in ("lift", ["public"]), ("finger", ["arm"]), ("j2", ["arm", "public"]):
        values = np.concatenate([episodes[robot]["state"][:, place(joint)] for robot in robots])
        got = [stats["observation.state"][name][place(joint)] for name in ("min", "mean", "std", "q10")]
        assert np.allclose(got, [values.min(), values.mean(), values.std(), np.quantile(values, 0.1)], atol=1e-6)
    colours = episodes["arm"]["images/wrist"].mean(axis=(0, 1, 2)) / 255
    assert np.allclose(np.ravel(stats["observation.images.wrist"]["mean"]), colours, atol=0.02)


def test_the_statistics_that_older_lerobot_pools_and_those_of_openpi_leave_it_out_too(lab):
    meta, lift = lab.latest("others") / "lerobot/meta", described(lab)["names"]["state"].index("lift")
    lines = [json.loads(line)["stats"]["action"] for line in (meta / "episodes_stats.jsonl").read_text().splitlines()]
    lifts = np.concatenate([state[::2, 0] for state in lab.states]) + 0.01
    pooled = np.average([line["mean"][lift] for line in lines], weights=[line["count"][0] for line in lines])
    assert np.allclose([pooled, min(line["min"][lift] for line in lines)], [lifts.mean(), lifts.min()])
    assert json.loads((meta / "norm_stats.json").read_text())["norm_stats"]["actions"]["q01"][lift] > 1


def test_a_mix_stays_as_it_is_through_another_run_and_gc(lab):
    assert lab.mill.status().up_to_date
    lab.mill.gc()
    assert {outcome.status for outcome in lab.stages().datasets.values()} == {"unchanged"}
    assert not (lab.store / "derived/video").exists(), "no dataset has the videos at the profile's rate"


def test_columns_keep_their_order_as_robots_come_and_go(tmp_path):
    lab = set_lab(tmp_path, state={"arm": column("qpos", "ab")}, action={"arm": column("action", "ab")})
    lab.dataset["pad"] = True
    add_take(lab, "first")
    lab.stages()
    parts = {"arm": column("qpos", "cba")}
    folder = add_robot(lab, "another", {"fps": 30, "state": {"base": column("base", "x")} | parts, "action": parts})
    for number in range(3):
        write_take(folder / f"{number}.hdf5", qpos=wandering(9 + number, 4, 3), base=wandering(number, 4, 1))
    assert lab.stages().datasets["all"].episodes == 4
    assert described(lab)["names"] == {"state": [*"abcx"], "action": [*"abc"]}
    with lab.hdf5(1) as file:
        assert np.array_equal(file["action"], wandering(9, 4, 3)[:, ::-1])
    lab.dataset["limit"] = {"episodes": 1}
    lab.stages()
    assert described(lab)["names"]["state"] == [*"ab"]


def test_a_recording_and_a_set_of_its_shape_join_without_pad(tmp_path):
    lab = Lab(tmp_path, rig.profile(()), ["hdf5", "lerobot"])
    parts = {"arm": column("qpos", ["j2", "j1"]), "gripper": column("finger", ["finger"])}
    folder = add_robot(lab, "public", {"fps": 30, "state": parts, "action": parts})
    write_take(folder / "take.hdf5", qpos=wandering(0, 5, 2).astype(float), finger=wandering(1, 5, 1))
    lab.stages()
    lab.record("0.mcap", seconds=1.2, gripper=((0, 0.1),))
    assert lab.stages().datasets["all"].episodes == 2
    assert described(lab)["names"]["state"] == ["j2", "j1", "finger"]
    for name in "hdf5", "lerobot":
        imported, recorded = (rows["state"] for rows, _ in getattr(read_back, name)(lab.latest() / name))
        assert imported.dtype == recorded.dtype == np.float32
        assert np.array_equal(imported[:, :2], wandering(0, 5, 2))
        assert np.allclose(np.diff(recorded[:, 1]), rig.RAMP / 30, atol=1e-6)


def schema(*cameras, **parts):
    features = (Feature(f"state.{name}", "float32", tuple(names.split())) for name, names in parts.items())
    return EpisodeSchema(10, tuple(features), tuple(CameraSpec(name, 8, 8) for name in cameras))


@pytest.mark.parametrize(
    ("one", "other", "names"),
    [
        ({"arm": "j1", "hand": "grip"}, {"all": "grip j1"}, "j1 grip"),
        ({"base": "x y"}, {"tool": "x y"}, "base.x base.y tool.x tool.y"),
        ({"left": "j1", "right": "j1"}, {"right": "j1", "arm": "j2"}, "left.j1 right.j1 arm.j2"),
    ],
)
def test_a_name_joins_across_parts_only_where_it_can_mean_one_thing(one, other, names):
    _, padding = paddings_of([schema(**one), own := schema(**other)], None)
    assert padding.joined.names("state") == names.split()
    padding = Padding.from_json(json.loads(json.dumps(padding.to_json())))
    values = {part.signal: wandering(seed, 3, len(part.names)) for seed, part in enumerate(own.features)}
    np.testing.assert_equal(padding.unpadded(padding.padded(values)), values)


def test_a_mistyped_camera_is_not_padded():
    settings = Dataset(formats="hdf5", pad=True, cameras={"main": ["top", "cam_hihg"]})
    schemas = [schema("top"), schema("cam_high"), schema("wrist")]
    assert chosen_cameras(settings, schemas[2], schemas) == {}
    with pytest.raises(Exception, match="Did you mean 'cam_high'"):
        chosen_cameras(settings, schemas[1], schemas)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"cameras": {"main": "top", "side": ["top"]}}, "cameras.main: the camera 'top' is listed twice"),
        ({"cameras": {"a/b": "top"}}, "may hold only letters"),
        ({"valid": {"by": "scene"}}, "all.valid: expected {by: scene, share: 0.2}"),
        ({"valid": {"by": "scene", "share": 20}}, "all.valid.share: found 20"),
        ({"valid": 1}, "all.valid: found 1"),
        ({"limit": {"per": "task"}}, "the key 'episodes' is missing"),
    ],
)
def test_wrong_settings_are_named(tmp_path, setting, message):
    lab = set_lab(tmp_path)
    lab.dataset |= setting
    with pytest.raises(ProjectError, match=message):
        lab.mill.status()


@pytest.mark.slow
def test_depth_and_final_observations_are_padded_and_thinned(tmp_path):
    lab = simulated_lab(tmp_path)
    folder = add_robot(lab, "plain", {"fps": 10, "state": {"arm": column("qpos")}, "action": {"arm": column("action")}})
    write_take(folder / "take.hdf5", {"success": True}, qpos=wandering(0, 4, 2))
    lab.profile["action"]["robot"]["kind"] = "position"
    formats = {"hdf5": {"layout": "maniskill"}, "lerobot": {"depth": True}, "rlds": {}}
    lab.dataset |= {"pad": True, "fps": 10, "cameras": {"main": "hand"}, "size": [46, 34], "formats": formats}
    assert lab.stages().datasets["all"].kept_out == {}
    names = lab.manifest()["capture_name"].to_list()
    with h5py.File(lab.latest() / "hdf5/trajectory.h5") as file, h5py.File(lab.file) as source:
        plain, last = (file[f"traj_{names.index(name)}"] for name in ("take.hdf5", "trajectory.h5/traj_3"))
        assert np.array_equal(
            last["obs/agent/qpos"][:, last["present/state"][0]], source["traj_3/obs/agent/qpos"][[0, 2, 4, 6, 7]]
        )
        assert np.array_equal(
            last["obs/sensor_data/main/depth"][:, ::2, ::2],
            source["traj_3/obs/sensor_data/hand/depth"][[0, 2, 4, 6, 7]],
        )
        assert not any(plain[path][:].any() for path in ("present/depth/main", "obs/sensor_data/main/depth"))
        assert plain["terminated"][:].tolist() == plain["success"][:].tolist() == [False, False, False, True]
        assert "env_states" not in last
    for name in "lerobot", "rlds":
        steps = StepDataset(lab.latest() / name)
        items = [steps[rows[0]] for rows in steps.ranges]
        assert [item["obs"]["main_depth"].any() for item in items] == [item["present"]["main_depth"] for item in items]
