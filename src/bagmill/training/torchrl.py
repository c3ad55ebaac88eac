"""Importing this lets TorchRL's `load_dataset("bagmill:PATH", batch_size=…)` read a published set."""

import os
from typing import Any

import numpy as np

from bagmill.errors import needing_extra
from bagmill.training.dataset import StepDataset, check_count
from bagmill.training.errors import TrainingError
from bagmill.training.tensors import on_device

with needing_extra("torchrl", "bagmill.training.torchrl"):
    from tensordict import TensorDict
    from torchrl.data import ImmutableDatasetWriter, SliceSampler, TensorDictReplayBuffer, TensorStorage
    from torchrl.data.datasets import register_dataset
    from torchrl.envs.transforms import Transform


def replay_buffer(
    path: str | os.PathLike[str],
    batch_size: int | None = None,
    *,
    num_slices: int | None = None,
    slice_len: int | None = None,
    strict_length: bool = True,
    sampler: Any = None,
    transform: Any = None,
    prefetch: int | None = None,
    device: Any = None,
    **options: Any,
) -> Any:
    """A TensorDictReplayBuffer in the TED layout. `options` are StepDataset's.

    With `num_slices` or `slice_len`, a batch is runs of consecutive steps, each within one episode.
    """
    ways = {"num_slices": num_slices, "slice_len": slice_len, "sampler": sampler}
    if len(given := [name for name, value in ways.items() if value is not None]) > 1:
        raise TrainingError(f"{' and '.join(given)} each say how to sample. Give only one.")
    for name, value in ("batch_size", batch_size), ("num_slices", num_slices), ("slice_len", slice_len):
        check_count(name, value, default=None)
    if slices := num_slices or slice_len:
        if batch_size and batch_size % slices:
            raise TrainingError(f"`batch_size` is {batch_size}. Make it a multiple of `{given[0]}`, which is {slices}.")
        sampler = SliceSampler(
            num_slices=num_slices,
            slice_len=slice_len,
            traj_key="episode",
            strict_length=strict_length,
            cache_values=True,
        )
        if options.get("skip"):
            raise TrainingError(f"`{given[0]}` gives consecutive steps, but `skip` leaves gaps. Give only one of them.")
    dataset = StepDataset(path, **options)
    buffer = TensorDictReplayBuffer(
        storage=TensorStorage(_steps(dataset)),
        sampler=sampler,
        writer=ImmutableDatasetWriter(),
        batch_size=batch_size,
        prefetch=prefetch,
        transform=Observe(dataset, device),
    )
    if transform is not None:
        buffer.append_transform(transform)
    return buffer


def _steps(dataset: StepDataset) -> Any:
    """A TensorDict of the steps that begin an item, without their observations."""
    table, rows = dataset.table, dataset.rows
    episode = table.episode_of(rows)
    after = {name: values[:, None] for name, values in table.outcomes.items()}
    # TorchRL's estimators would run on into the next episode from a last step that is not done.
    is_last = (rows == table.bounds[episode + 1] - 1)[:, None]
    after["truncated"] = after["truncated"] | (is_last & ~after["terminated"])
    after["done"] = after["terminated"] | after["truncated"]
    after.setdefault("reward", np.zeros((len(rows), 1), np.float32))
    before = {name: np.zeros_like(is_last) for name in ("done", "terminated", "truncated")}
    places = {"episode": episode, "step": rows - table.bounds[episode]} | dataset.present_at(rows)
    return TensorDict(on_device({**places, **dataset.actions_at(rows), **before, "next": after}, "cpu"), [len(rows)])


class Observe(Transform):  # type: ignore[misc]
    """Adds the observations to the steps that were drawn, so that the storage holds no pictures."""

    def __init__(self, dataset: StepDataset, device: Any) -> None:
        super().__init__()
        self._dataset, self._target = dataset, device

    def forward(self, steps: Any) -> Any:
        table = self._dataset.table
        rows = np.asarray(table.bounds[steps["episode"].numpy()] + steps["step"].numpy())
        # Read together, since in a slice one step's next picture is the following step's picture.
        pairs, _ = table.around(rows, np.arange(2))
        both = TensorDict(on_device({"observation": self._dataset.observe(pairs)}, "cpu"), list(pairs.shape))
        now, after = (half.contiguous() for half in both.unbind(-1))
        steps = steps.copy().update(now).update({"next": after})
        return steps if self._target is None else steps.to(self._target)


register_dataset("bagmill", replay_buffer, replace=True)
