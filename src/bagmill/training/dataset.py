"""A published set as a sequence of steps."""

import operator
import os
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

import numpy as np

from bagmill.allocator import keep_freed_memory
from bagmill.formats.names import ANNOTATION_PREFIX, PRESENT, SIGNALS
from bagmill.model.columns import widened
from bagmill.model.episode import Array
from bagmill.model.state_trees import as_tree
from bagmill.training.batches import as_items
from bagmill.training.errors import TrainingError
from bagmill.training.layouts.opening import open_set
from bagmill.training.observing import Form, Observer, chosen_cameras, in_parts
from bagmill.training.selection import select, unskipped_rows
from bagmill.training.table import Table, stacked_masks
from bagmill.training.tensors import on_device

_OWN_KEYS = ("obs", "action", "action_is_pad", PRESENT, *SIGNALS)


class StepDataset:
    """A map-style dataset for PyTorch's DataLoader. Numbers are held in memory, and pictures read when asked for.

    An item has `obs`, `action`, `terminated` and `truncated`, and `reward`, `success` and `fail` where known. It has
    the step's `instruction`, and each annotation under its name. A set with `pad` gives its masks as `present`.
    No option reaches across an episode's ends.

    Args:
        path: A version's folder, one of its formats' folders, or a copy of either.
        load_count: How many episodes of the split to take, from the first. -1 takes all.
        success_only: Keep the successful ones of those.
        device: A torch device, for tensors there. Without one, items are NumPy.
        split: "train" or "valid", as the dataset's `valid` divides it. By default, both.
        frame_stack: Observations get a first axis of this many steps, oldest first, padded with the episode's first.
        action_repeat: Keep every n-th step, and sum the rewards. The other options count kept steps.
        action_horizon: Actions get a first axis of this many steps, padded with the last, as `action_is_pad` shows.
        observations: "named" (the default) has `state`, and each observation and camera by name; "parts" also divides
            `state`; "joined" has `state`, `rgb` and `depth`; "flat" is one vector, without pictures.
        actions: "flat" is one vector, and "parts" a dictionary.
        cameras: Which to read, in the order in which they are joined.
        rgb: Include colour.
        depth: Include depth.
        state: Include the state and the other numeric observations.
        sep_depth: If false, observations are "joined", with colour and depth merged as `rgbd`.
        skip: Annotations, such as ["idle"]. No item begins on a step where one is true, has a text or is not zero.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        load_count: int = -1,
        success_only: bool = False,
        device: Any = None,
        *,
        split: Literal["train", "valid"] | None = None,
        frame_stack: int | None = None,
        action_repeat: int = 1,
        action_horizon: int | None = None,
        observations: Form | None = None,
        actions: Literal["flat", "parts"] = "flat",
        cameras: Sequence[str] | None = None,
        rgb: bool = True,
        depth: bool = True,
        state: bool = True,
        sep_depth: bool = True,
        skip: Sequence[str] = (),
    ) -> None:
        check_count("load_count", load_count, default=-1)
        check_count("frame_stack", frame_stack, default=None)
        check_count("action_repeat", action_repeat, default=1)
        check_count("action_horizon", action_horizon, default=None)
        if actions not in ("flat", "parts"):
            raise TrainingError(f"`actions` is {actions!r}. Choose from: flat, parts.")
        on_device(np.zeros(1), device)  # so that a wrong device fails here, not in a worker
        keep_freed_memory()
        self.device, self._horizon, self._actions = device, action_horizon, actions
        self._reader = reader = open_set(Path(path))
        self.episodes = select(reader, split, load_count, success_only)
        self.fps, self.names = reader.description.fps / action_repeat, reader.description.names
        self.table = Table.load(reader, self.episodes, action_repeat)
        self.rows = unskipped_rows(self.table, skip)  # each item's row of the table
        firsts = np.searchsorted(self.rows, self.table.bounds).tolist()
        self.ranges = [range(*ends) for ends in pairwise(firsts)]  # each episode's items
        form = observations or ("named" if sep_depth else "joined")
        chosen = [] if form == "flat" else chosen_cameras(reader.cameras, cameras, rgb, depth)
        self.observe = Observer(reader, self.table, chosen, form, state, sep_depth, frame_stack)
        self._masks = stacked_masks(self.episodes, reader.cameras)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> dict[str, Any]:
        placed: dict[str, Any] = on_device(self._at(np.array(self._row(index))), self.device)
        return placed

    def __getitems__(self, indices: Sequence[int]) -> list[dict[str, Any]]:
        """The items of a batch, read together. A DataLoader calls this."""
        if type(self).__getitem__ is not StepDataset.__getitem__:  # a subclass makes items of its own
            return [self[index] for index in indices]
        rows = np.array([self._row(index) for index in indices], np.int64)
        return as_items(on_device(self._at(rows), self.device), len(rows))

    def _row(self, index: int) -> int:
        if not -len(self) <= (index := operator.index(index)) < len(self):
            raise IndexError(f"Step {index} was asked for, and the set has {len(self)}.")
        return int(self.rows[index])

    def _at(self, rows: Array) -> dict[str, Any]:
        outcomes = {name: values[rows] for name, values in self.table.outcomes.items()}
        steps = {"obs": self.observe(rows), **self.actions_at(rows), **self.present_at(rows), **outcomes}
        for name, values in self.table.annotations.items():
            steps[ANNOTATION_PREFIX + name if name in _OWN_KEYS else name] = values[rows]
        return steps

    def actions_at(self, rows: Array) -> dict[str, Any]:
        """`action` and its mask as NumPy, for many steps at once. Empty if the set has no action."""
        if "action" not in self.table.vectors:
            return {}
        mask = {}
        if self._horizon:
            rows, mask["action_is_pad"] = self.table.around(rows, np.arange(self._horizon))
        action, parts = self.table.vectors["action"].take(rows, 0), self._reader.description.parts["action"]
        return {"action": in_parts(action, parts) if self._actions == "parts" else action, **mask}

    def present_at(self, rows: Array) -> dict[str, Any]:
        """`present` as NumPy, for many steps at once. Empty if the set has no `pad`."""
        if not self._masks:
            return {}
        episodes = self.table.episode_of(rows)
        return {PRESENT: {name: masks.take(episodes, 0) for name, masks in self._masks.items()}}

    def initial_states(self) -> dict[str, Any]:
        """Each episode's first simulator state, as `reset_to_env_states` of ManiSkill's CachedResetWrapper."""
        if "sim_state" not in self._reader.columns:
            raise TrainingError(
                "The set has no simulator states. Map `sim_state` in the profile, and run `bagmill run`."
            )
        firsts = [
            widened(arrays["sim_state"][0].ravel()) for arrays in self._reader.numbers(self.episodes, ["sim_state"])
        ]
        states = as_tree(self.names.get("signals.sim_state", ()), np.stack(firsts))
        return {"env_states": on_device(states, self.device)}


def check_count(name: str, value: object, default: int | None) -> None:
    if value != default and (isinstance(value, bool) or not isinstance(value, int | np.integer) or value < 1):
        raise TrainingError(f"`{name}` is {value!r}. Give a whole number from 1, or leave it out.")
