"""Runs where torch is installed. It pickles, as NumPy, what torch, TorchRL and ManiSkill make of some versions."""

import pickle
import sys
from pathlib import Path

import gymnasium
import h5py
import torch
from torch.utils.data import DataLoader, default_collate

from bagmill.training import StepDataset, TrainingError

FORMATS = ("hdf5", "lerobot", "rlds")
STEP_RESULTS = ("rewards", "terminated", "truncated", "success")


def arrays(values):
    if hasattr(values, "items"):
        return {key: arrays(each) for key, each in values.items()}
    if isinstance(values, str | list):  # a text, or a batch of them
        return values
    assert isinstance(values, torch.Tensor), type(values)
    return values.numpy()


class Halved(StepDataset):
    def __getitem__(self, index):
        return {"top": super().__getitem__(index)["obs"]["top"] // 2}


def loaders(versions):
    sets = [StepDataset(version / name, frame_stack=2, action_horizon=3) for version in versions for name in FORMATS]
    found = {"cpu": arrays(StepDataset(versions[1], device="cpu", actions="parts")[4])}
    for method in "fork", "spawn":
        for each in sets:
            each[0]  # so that the workers inherit open files
        # One loader for all, as each spawned worker must import torch. Every item is a batch of one.
        loader = DataLoader(torch.utils.data.ConcatDataset(sets), num_workers=2, multiprocessing_context=method)
        found[method] = [pickle.loads(pickle.dumps(arrays(batch))) for batch in loader]
    indices = [9, 0, 10, 9, -1]
    stacks = [StepDataset(versions[1] / name, frame_stack=4, action_horizon=3) for name in FORMATS]
    stacks += [Halved(versions[1], frame_stack=4), StepDataset(versions[1], device="cpu", observations="joined")]
    ways = [{}, {"num_workers": 1}, {"collate_fn": lambda items: default_collate(items[::-1])}]
    found["batches"] = [
        (
            pickle.loads(pickle.dumps(arrays(next(iter(DataLoader(each, batch_sampler=[indices], **way)))))),
            arrays(way.get("collate_fn", default_collate)([each[index] for index in indices])),
        )
        for each in stacks
        for way in ways
    ]
    return found


def buffers(version):
    from torchrl.data.datasets import load_dataset
    from torchrl.envs.transforms import RewardScaling

    import bagmill.training.torchrl  # noqa: F401

    found = {}
    for name in FORMATS:
        buffer = load_dataset(f"bagmill:{version / name}", batch_size=24, num_slices=4)
        found[name] = {"all": arrays(buffer[:]), "slices": [arrays(buffer.sample()) for _ in range(10)]}
    options = {"observations": "flat", "frame_stack": 2, "success_only": True, "device": "cpu"}
    scaling = RewardScaling(0, 10, in_keys=[("next", "reward")])
    buffer = load_dataset(f"bagmill:{version}", batch_size=8, transform=scaling, prefetch=2, **options)
    found |= {"flat": arrays(buffer.sample()), "one": arrays(buffer[3]), "length": len(buffer)}
    try:
        load_dataset(f"bagmill:{version}", batch_size=10, slice_len=4)
    except TrainingError as error:
        found["refusal"] = str(error)
    return found


def trajectories(version):
    """Of the same episodes, which the dataset `theirs` holds."""
    from mani_skill.trajectory.dataset import ManiSkillTrajectoryDataset

    file, found = version.parents[1] / "theirs/v1/hdf5/trajectory.h5", {}
    for choice in (-1, False), (2, False), (-1, True), (2, True):
        # It gives the action as a tensor even without a device.
        found[choice] = [e | {"action": arrays(e["action"])} for e in ManiSkillTrajectoryDataset(str(file), *choice)]
    return found


class Playback(gymnasium.Env):
    """Plays one recorded episode to ManiSkill's wrappers, whatever the actions."""

    num_envs, device = 1, torch.device("cpu")

    def __init__(self, episode):
        self.episode, self.time = episode, 0
        self._init_raw_obs = self.observed()

    def row(self, node, time):
        if isinstance(node, h5py.Group):
            return {name: self.row(each, time) for name, each in node.items()}
        values = node[time : time + 1]
        return torch.as_tensor(values.astype("i4") if values.dtype == "u2" else values)

    def observed(self):
        return self.row(self.episode["obs"], self.time) | {"sensor_param": {}}

    def update_obs_space(self, obs):
        self._init_raw_obs = obs
        self.observation_space = gymnasium.spaces.Dict(dict.fromkeys(obs, gymnasium.spaces.Discrete(1)))

    def reset(self, seed=None, options=None):
        return self.observed(), options

    def step(self, action):
        *ends, success = (self.row(self.episode[name], self.time) for name in STEP_RESULTS)
        self.time += 1
        return self.observed(), *ends, {"success": success}


def wrapped(file, **options):
    from mani_skill.utils.wrappers import ActionRepeatWrapper, FlattenRGBDObservationWrapper, FrameStack

    items = []
    for episode in file.values():
        playback = Playback(episode)
        env = FrameStack(FlattenRGBDObservationWrapper(ActionRepeatWrapper(playback, 2), **options), 3)
        obs, _ = env.reset()
        while playback.time < len(episode["actions"]):
            action = playback.row(episode["actions"], playback.time)
            after, reward, terminated, truncated, info = env.step(action)
            item = {"obs": obs, "action": action, "reward": reward, "terminated": terminated, "truncated": truncated}
            items.append(arrays(item | info))
            obs = after
    return items


def online(version):
    """ManiSkill's wrappers around the file that the version was made from."""
    from mani_skill.utils.wrappers import CachedResetWrapper

    choices = [{}, {"sep_depth": False}, {"rgb": False, "sep_depth": False}, {"depth": False, "state": False}]
    with h5py.File(version.parents[3] / "arm/trajectory.h5") as file:
        env = CachedResetWrapper(Playback(file["traj_0"]), StepDataset(version).initial_states())
        resets = [arrays(env.reset()[1]["reset_to_env_states"]["env_states"]) for _ in range(40)]
        return {"resets": resets, "items": [(options, wrapped(file, **options)) for options in choices]}


if __name__ == "__main__":
    out, scored, deep, labelled, simulated = map(Path, sys.argv[1:])
    torch.manual_seed(0)
    torch.set_num_threads(1)
    found = {"loaders": loaders([scored, deep]), "torchrl": buffers(scored), "online": online(simulated)}
    out.write_bytes(pickle.dumps(found | {"maniskill": {0: trajectories(scored), 2: trajectories(labelled)}}))
