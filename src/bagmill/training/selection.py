"""Which episodes of a set are loaded, and which of their steps begin an item."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bagmill.errors import did_you_mean, listed
from bagmill.model.episode import Array
from bagmill.training.errors import TrainingError
from bagmill.training.layouts.contract import EpisodeEntry, Reader
from bagmill.training.table import Table


def select(reader: Reader, split: str | None, load_count: int, success_only: bool) -> list[EpisodeEntry]:
    """As in ManiSkill, `load_count` counts episodes before `success_only` drops any."""
    if split not in (None, "train", "valid"):
        raise TrainingError(f"`split` is {split!r}. Give 'train', 'valid', or None for both.")
    episodes = [episode for episode in reader.description.episodes if split in (None, episode.split)]
    if not episodes and reader.description.side == "train":
        raise TrainingError(
            "This folder has only the training episodes. The held-out ones are in the folder `valid` of its version. "
            "Give that folder, or the version's."
        )
    if not episodes and reader.description.side == "valid":
        raise TrainingError(
            "This folder has only held-out episodes. Give its version's folder, or if that has no others, lower the "
            "dataset's `valid` and run `bagmill run`."
        )
    if not episodes:
        raise TrainingError(
            f"The set has no episode in the split {split!r}. Change the dataset's `valid`, which is the share that "
            "is held out, and run `bagmill run`."
        )
    if load_count != -1:
        episodes = episodes[:load_count]
    if not success_only:
        return episodes
    if "success" in reader.columns and any(episode.success is None for episode in episodes):
        ends = [bool(arrays["success"][-1].item()) for arrays in reader.numbers(episodes, ["success"])]
        episodes = [
            replace(episode, success=end) if episode.success is None else episode
            for episode, end in zip(episodes, ends, strict=True)
        ]
    if not any(episode.success for episode in episodes):
        unknown = sum(episode.success is None for episode in episodes)
        raise TrainingError(
            f"`success_only` leaves no episode: {len(episodes) - unknown} failed, and {unknown} have no `success`. "
            "Label them with `bagmill label`, raise `load_count`, or leave the option out."
        )
    return [episode for episode in episodes if episode.success]


def unskipped_rows(table: Table, skip: Sequence[str] | None) -> Array:
    """The rows at which none of these annotations is true, has a text, or is a number other than zero."""
    is_kept = np.ones(len(table), bool)
    for name in [skip] if isinstance(skip, str) else skip or ():
        if name not in table.annotations:
            raise TrainingError(
                f"`skip` names {name!r}, but the set's annotations are: {listed(table.annotations)}."
                f"{did_you_mean(str(name), table.annotations)} Add it to the profile's `annotations`, or label a span."
            )
        values = table.annotations[name]
        is_kept &= ~(np.nan_to_num(values) if values.dtype.kind == "f" else values).astype(bool)
    if not is_kept.any():
        raise TrainingError(f"`skip` is {skip!r}, which leaves none of the {len(table):,} steps. Skip less.")
    return np.flatnonzero(is_kept)
