"""The datasets of docs/trainers.md hold what each trainer's loader needs. The trainers' own code is not used."""

import hashlib
import json
import shutil

import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy.spatial.transform import Rotation

import recipes
import rig
from bagmill.formats.lerobot import openpi
from bagmill.store.versions import Version
from recipes import command_at, pose_at, state_at, when

TIMES = np.arange(25) / 20


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = recipes.recipes_lab(tmp_path_factory.mktemp("recipes"))
    lab.profile["annotations"] = {"height": {"topic": "/tool_pose", "field": "pose.position.z"}}
    lab.settings["datasets"]["pick_openpi"]["valid"] = 0.5
    report = lab.stages()
    assert {outcome.status for outcome in report.datasets.values()} == {"published"}
    return lab


def meta(lab, dataset, name, side=""):
    return json.loads((lab.latest(dataset) / side / "lerobot/meta" / name).read_text())


def from_rows(numbers):
    first, second = numbers[:, :3], numbers[:, 3:]
    return np.stack([first, second, np.cross(first, second)], axis=1)


def true_chunks(stride=1):
    """Of the two training episodes: 50 commands from each step on, with the arm's relative to that step's state."""
    ahead = np.minimum(TIMES[:, None] + np.arange(50) / 20, TIMES[-1])
    chunks = [command_at(ahead, number) - state_at(TIMES, number)[:, None] * ([1] * 6 + [0]) for number in (0, 1)]
    return np.concatenate(chunks)[::stride].reshape(-1, 7)


def assert_statistics(given, rows):
    expected = {"mean": rows.mean(0), "std": rows.std(0), "q01": np.quantile(rows, 0.01, 0)}
    for name, values in (expected | {"q99": np.quantile(rows, 0.99, 0)}).items():
        assert np.allclose(given[name], values, atol=1e-6), name


def test_openpis_statistics_are_of_the_training_chunks_relative_to_the_state(lab):
    given = meta(lab, "pick_openpi", "norm_stats.json")
    assert_statistics(given["norm_stats"]["actions"], true_chunks())
    assert_statistics(given["norm_stats"]["state"], np.concatenate([state_at(TIMES, number) for number in (0, 1)]))
    assert (given["action_horizon"], given["delta_mask"]) == (50, [True] * 6 + [False])
    assert meta(lab, "pick_openpi", "norm_stats.json", "valid") == given


def with_only(tmp_path, **dataset):
    lab = recipes.recipes_lab(tmp_path)
    del lab.profile["cameras"]
    lab.settings["datasets"] = {"all": recipes.datasets()["pick_openpi"] | {"valid": 0.5} | dataset}
    return lab


def test_a_large_set_takes_openpis_chunks_from_evenly_spaced_steps(tmp_path, monkeypatch):
    monkeypatch.setattr(openpi, "EXACT_CHUNK_ROWS", 900)
    monkeypatch.setattr(openpi, "_ROWS_AT_ONCE", 200)
    lab = with_only(tmp_path)
    assert lab.stages().ok
    assert_statistics(meta(lab, "all", "norm_stats.json")["norm_stats"]["actions"], true_chunks(stride=3))


def test_padding_is_left_out_of_openpis_statistics(tmp_path):
    lab = with_only(tmp_path, pad=True)
    lab.settings["robots"]["short"] = {"source": "short", "profile": "short"}
    lab.settings["profiles"]["short"] = rig.profile((), fps=20)
    rig.Rig(cameras=()).write(tmp_path / "short/0.mcap")
    (tmp_path / "short/0.json").write_text('{"masks": ["train"]}')
    assert lab.stages().ok
    assert len(lab.manifest()) == 4
    given = meta(lab, "all", "norm_stats.json")["norm_stats"]["actions"]
    assert_statistics({name: values[2:6] for name, values in given.items()}, true_chunks()[:, 2:6])


def test_a_part_that_openpi_would_subtract_wrongly_is_refused(tmp_path):
    lab = with_only(tmp_path)
    settings, profile = lab.settings["datasets"], lab.profile
    typo = {"formats": {"lerobot": {"version": "v2.1", "openpi": {"relative": "arms"}}}}
    settings |= {"typo": typo, "deltas": settings["all"] | {"actions": {"arm": {"delta": "arm"}}}}
    outcomes = lab.stages().datasets
    assert "Did you mean 'arm'?" in outcomes["typo"].reason
    assert "openpi subtracts by place" in outcomes["deltas"].reason
    profile["state"] = dict(reversed(profile["state"].items()))
    assert "lie where the state has finger, j1" in lab.stages().datasets["all"].reason


def test_groot_finds_no_reason_to_write_the_statistics_again(lab):
    stats, features = meta(lab, "pick_groot", "stats.json"), meta(lab, "pick_groot", "info.json")["features"]
    floats = {key: feature for key, feature in features.items() if "float" in feature["dtype"]}
    fingerprints = stats.pop("__fingerprints__")
    assert stats.keys() == fingerprints.keys() == floats.keys() >= {"timestamp", "height"}
    for key, feature in floats.items():
        assert stats[key].keys() >= {"mean", "std", "min", "max", "q01", "q99"}
        assert {len(values) for values in stats[key].values()} == {*feature["shape"]}
        text = f'{{"dtype":"{feature["dtype"]}","feature":"{key}","shape":{feature["shape"]}}}'
        assert fingerprints[key] == f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"
    assert stats["timestamp"]["max"] == pytest.approx([1.2])


def test_groot_gets_poses_by_rows_through_its_modalities(lab):
    modality = meta(lab, "pick_groot", "modality.json")
    table = pq.read_table(lab.latest("pick_groot") / "lerobot/data/chunk-000/episode_000001.parquet")

    def part(group, name, key):
        about = modality[group][name]
        return np.array(table[about.get("original_key", key)].to_pylist())[:, about["start"] : about["end"]]

    position, turn = pose_at(TIMES, 1)
    measured, twin = (part("state", name, None) for name in ("eef_pose", "eef_pose_6d_rows"))
    action = part("action", "arm", "action")
    assert np.allclose(Rotation.from_quat(measured[:, 3:]).as_matrix(), turn.as_matrix(), atol=1e-6)
    assert np.allclose(from_rows(twin[:, 3:]), turn.as_matrix(), atol=1e-6)
    assert np.allclose(twin[:, :3], position)
    assert np.allclose(action[:-1], twin[1:], atol=1e-6)
    assert "eef_pose_6d_rows" not in meta(lab, "pick_openpi", "modality.json")["state"]


def test_robomimic_gets_the_keys_that_its_config_names(lab):
    keys = json.loads(recipes.blocks("json", "robomimic")[0])["train"]["action_keys"]
    with h5py.File(lab.latest("pick_robomimic") / "hdf5/dataset.hdf5") as file:
        demo = file["data/demo_1"]
        assert np.array_equal(np.hstack([demo[key] for key in keys]), demo["actions"])
        rotations = from_rows(demo["action_dict/arm_rot_6d"][:-1])
    assert np.allclose(rotations, pose_at(TIMES[1:], 1)[1].as_matrix(), atol=1e-6)


def test_act_is_told_not_to_shift_the_actions(lab):
    with h5py.File(lab.latest("pick_act") / "hdf5/episode_1.hdf5") as file:
        assert file.attrs["sim"]
        assert np.allclose(file["action"][7], command_at(*when(file["observations/qpos"][7])), atol=1e-6)


def test_two_versions_never_share_openvlas_cache(lab):
    folder = lab.latest("pick_oxe") / "rlds/pick_oxe/1.0.0"
    key = json.loads((folder / "bagmill.json").read_text())["dataset_key"]
    assert key in json.loads((folder / "dataset_info.json").read_text())["description"]


def test_trainers_caches_are_no_fault_of_a_version(lab, tmp_path):
    rlds, lerobot = lab.latest("pick_oxe") / "rlds/pick_oxe/1.0.0", lab.latest("pick_groot") / "lerobot"
    for cache in rlds / f"dataset_statistics_{'5e' * 32}.json", lerobot / "meta/relative_stats.json":
        cache.write_text("{}")
    assert lab.mill.verify().faults == []
    copy = shutil.copytree(lerobot.parent, tmp_path / "v1")
    (stray := copy / "lerobot/data/relative_stats.json").write_text("{}")
    assert Version("pick_groot", 1, copy).strays() == [stray]
