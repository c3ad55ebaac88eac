"""StepDataset under torch's DataLoader, in TorchRL and beside ManiSkill's dataset."""

import os
import pickle
import re
import runpy
import subprocess

import dagster as dg
import h5py
import numpy as np
import pytest

import rig
from bagmill.training import StepDataset
from checkout import CHECKOUT, needed
from depth_rig import depth_lab
from lab import FORMATS, Lab
from official import ENVIRONMENTS
from simulated import simulated_lab
from training_sets import SUCCESS, published, scored_lab, seconds, stacked

pytestmark = pytest.mark.readers


def with_torch(script, *words):
    done = subprocess.run(
        [needed(ENVIRONMENTS / "lerobot_v3/bin/python"), CHECKOUT / script, *words],
        env=os.environ | {"PYTHONPATH": str(CHECKOUT / "src")},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


@pytest.fixture(scope="module")
def versions(tmp_path_factory):
    scored, labelled = scored_lab(tmp_path_factory.mktemp("scored")), Lab(tmp_path_factory.mktemp("labelled"))
    for number, success in enumerate(SUCCESS):
        labelled.record(f"{number}.mcap", {"success": str(success)}, seconds=1.2 + number / 10)
    for lab in scored, labelled:
        lab.settings["datasets"]["theirs"] = {"formats": {"hdf5": {"layout": "maniskill"}}}
    deep, simulated = depth_lab(tmp_path_factory.mktemp("deep")), simulated_lab(tmp_path_factory.mktemp("simulated"))
    said = {"subtask": "reach", "idle": False, "effort": 0.5}
    deep.profile["annotations"] = {name: {"topic": f"/{name}", "default": value} for name, value in said.items()}
    return [published(each) for each in (scored, deep, labelled, simulated)]


@pytest.fixture(scope="module")
def found(versions, tmp_path_factory):
    """One launch serves every test, since importing torch takes longer than all the rest."""
    out = tmp_path_factory.mktemp("torch") / "found.pickle"
    with_torch("tests/support/training_with_torch.py", out, *versions)
    return pickle.loads(out.read_bytes())


def assert_same(theirs, ours):
    if isinstance(ours, dict):
        assert theirs.keys() == ours.keys()
        for key in ours:
            assert_same(theirs[key], ours[key])
    elif np.asarray(ours).dtype.kind == "U":
        assert np.array_equal(theirs, ours)
    else:
        assert (theirs.dtype, theirs.shape) == (ours.dtype, ours.shape)
        # Two releases of FFmpeg may round colours differently.
        assert np.allclose(theirs, ours, rtol=0, atol=3 if ours.dtype == np.uint8 else 0)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_dataloaders_workers_give_the_same_items(versions, found, method):
    sets = [
        StepDataset(version / name, frame_stack=2, action_horizon=3) for version in versions[:2] for name in FORMATS
    ]
    for batch, item in zip(found["loaders"][method], (item for steps in sets for item in steps), strict=True):
        assert_same(batch, stacked([item]))


def test_a_batch_is_what_its_items_would_be_stacked_to(found):
    assert len(found["loaders"]["batches"]) == 15
    for batch, from_items in found["loaders"]["batches"]:
        np.testing.assert_equal(batch, from_items)


def test_a_device_gives_tensors_of_the_same_dtypes(versions, found):
    assert_same(found["loaders"]["cpu"], StepDataset(versions[1], actions="parts")[4])


@pytest.mark.parametrize("name", FORMATS)
def test_torchrl_gets_the_ted_layout(found, name):
    steps = found["torchrl"][name]["all"]
    after, t = steps["next"], seconds(steps["observation"]["state"])
    is_last, success = np.diff(steps["episode"], append=3) > 0, np.array(SUCCESS)[steps["episode"]]
    assert is_last.sum() == 3
    assert np.allclose(seconds(after["observation"]["state"]), t + ~is_last / 30, atol=1e-4)
    for obs in steps["observation"], after["observation"]:
        assert abs([rig.time_shown(each) for each in obs["top"]] - seconds(obs["state"])).max() <= 0.5 / 30
    assert np.allclose(steps["action"][:, 2], 0.1 + steps["episode"])
    assert {after[key].shape for key in ("reward", "done", "terminated", "truncated")} == {(len(t), 1)}
    assert np.allclose(after["reward"][:, 0], 1 + t, atol=0.011)
    for key, when in ("done", True), ("terminated", success), ("truncated", ~success):
        assert np.array_equal(after[key][:, 0], (t > 1.2) & when)
        assert not steps[key].any()


@pytest.mark.parametrize("name", FORMATS)
def test_torchrls_slices_are_consecutive_steps_of_one_episode(found, name):
    batches = stacked(found["torchrl"][name]["slices"])
    episode, t = batches["episode"].reshape(40, 6), seconds(batches["observation"]["state"]).reshape(40, 6)
    assert (episode == episode[:, :1]).all()
    assert set(episode[:, 0]) == {0, 1, 2}
    assert np.allclose(np.diff(t), 1 / 30, atol=1e-4)
    shown = [rig.time_shown(each) for each in np.concatenate(batches["observation"]["top"])]
    assert abs(shown - t.ravel()).max() <= 0.5 / 30


def test_torchrl_takes_the_datasets_options_and_a_transform(versions, found):
    theirs, steps = found["torchrl"], StepDataset(versions[0], observations="flat", frame_stack=2, success_only=True)
    batch = theirs["flat"]
    assert (theirs["length"], batch["observation"].shape) == (len(steps), (8, 2, 10))
    assert np.allclose(batch["next"]["reward"][:, 0], 10 * (1 + seconds(batch["observation"][:, -1])), atol=0.11)
    assert np.array_equal(theirs["one"]["next"]["observation"], steps[4]["obs"])
    assert "multiple of `slice_len`" in theirs["refusal"]


@pytest.mark.parametrize("choice", [(-1, False), (2, False), (-1, True), (2, True)])
@pytest.mark.parametrize("which", [0, 2], ids=["signals", "labels"])
def test_items_are_those_of_maniskills_dataset(versions, found, which, choice):
    theirs = stacked(found["maniskill"][which][choice])
    obs = theirs["obs"]
    cameras = {name: each["rgb"] for name, each in obs["sensor_data"].items()}
    theirs["obs"] = {"state": obs["agent"]["qpos"], **obs.get("extra", {}), **cameras}
    ours = stacked(StepDataset(versions[which], *choice))
    del ours["instruction"]
    assert_same(theirs, ours)
    np.testing.assert_equal(theirs, ours)


def test_options_do_what_maniskills_wrappers_do(versions, found):
    for options, theirs in found["online"]["items"]:
        steps = StepDataset(versions[3], observations="joined", frame_stack=3, action_repeat=2, **options)
        for batch, item in zip(theirs, steps, strict=True):
            del item["instruction"]
            assert_same(batch, stacked([item]))


def test_maniskills_cached_resets_start_from_the_initial_states(versions, found):
    resets = stacked(found["online"]["resets"])
    with h5py.File(versions[3].parents[3] / "arm/trajectory.h5") as file:
        for kind, name in ("actors", "cube"), ("articulations", "panda"):
            firsts = [each[f"env_states/{kind}/{name}"][0] for each in file.values()]
            assert np.array_equal(np.unique(resets[kind][name][:, 0], axis=0), np.unique(firsts, axis=0))


def test_the_examples_policy_beats_the_mean_on_held_out_episodes(published_demo):
    said = with_torch("examples/train_policy.py", published_demo, "--epochs", "10")
    assert "5 to train on, 2 held out" in said
    baseline, policy = (float(re.search(rf"{name}: (\S+)", said)[1]) for name in ("predict the mean", "policy"))
    assert policy < baseline / 10


def test_the_dagster_example_trains_on_the_version_that_it_has_just_published(tmp_path, monkeypatch):
    lab = Lab(tmp_path, rig.profile(cameras=()), datasets={"demo": {"formats": ["hdf5"]}})
    for name in "abc":
        lab.record(f"{name}.mcap")
    monkeypatch.setenv("BAGMILL_PROJECT", str(lab.mill.root))
    monkeypatch.setenv("PYTHONPATH", str(CHECKOUT / "src"))
    monkeypatch.setattr("sys.executable", str(needed(ENVIRONMENTS / "lerobot_v3/bin/python")))  # which has torch
    example = runpy.run_path(str(CHECKOUT / "examples/dagster_training.py"))
    defs, selection = example["defs"], dg.AssetSelection.assets(example["policy"]).upstream()
    [trained] = dg.materialize(
        defs.assets, resources=defs.resources, selection=selection
    ).asset_materializations_for_node("policy")
    assert trained.metadata["dataset version"].value == 1
    assert "2 to train on, 1 held out" in trained.metadata["scores"].value
