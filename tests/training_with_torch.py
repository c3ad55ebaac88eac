"""Runs where torch is installed. It pickles, as NumPy, what torch, TorchRL and ManiSkill make of some versions."""

import pickle
import sys
from pathlib import Path

import torch
from torch.utils.data import DataLoader

from bagmill.training import StepDataset, TrainingError

FORMATS = ("hdf5", "lerobot", "rlds")


def arrays(values):
    if hasattr(values, "items"):
        return {key: arrays(each) for key, each in values.items()}
    assert isinstance(values, torch.Tensor), type(values)
    return values.numpy()


def loaders(versions):
    sets = [StepDataset(version / name, frame_stack=2, action_horizon=3) for version in versions for name in FORMATS]
    found = {"cpu": arrays(StepDataset(versions[1], device="cpu", actions="parts")[4])}
    for method in "fork", "spawn":
        for each in sets:
            each[0]  # so that the workers inherit open files
        # One loader for all, as each spawned worker must import torch. Every item is a batch of one.
        loader = DataLoader(torch.utils.data.ConcatDataset(sets), num_workers=2, multiprocessing_context=method)
        found[method] = [pickle.loads(pickle.dumps(arrays(batch))) for batch in loader]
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


def maniskill(version, file):
    import gymnasium
    from mani_skill.trajectory.dataset import ManiSkillTrajectoryDataset
    from mani_skill.utils.wrappers import CachedResetWrapper

    class Simulator(gymnasium.Env):
        """Observes the states that it is told to take."""

        num_envs, device = 40, torch.device("cpu")

        def reset(self, seed=None, options=None):
            return options["reset_to_env_states"]["env_states"], {}

    found = {"resets": arrays(CachedResetWrapper(Simulator(), StepDataset(version).initial_states()).reset()[0])}
    for choice in (-1, False), (2, False), (-1, True), (2, True):
        theirs = ManiSkillTrajectoryDataset(str(file), *choice)
        # It gives the action as a tensor even without a device.
        found[choice] = [each | {"action": arrays(each["action"])} for each in theirs]
    return found


if __name__ == "__main__":
    out, scored, deep, trajectories = map(Path, sys.argv[1:])
    torch.manual_seed(0)
    torch.set_num_threads(1)
    found = {"loaders": loaders([scored, deep]), "torchrl": buffers(scored)}
    out.write_bytes(pickle.dumps(found | {"maniskill": maniskill(scored, trajectories)}))
