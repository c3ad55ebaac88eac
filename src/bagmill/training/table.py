"""The numbers of the loaded episodes, end to end in memory."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bagmill.model.episode import Array
from bagmill.training.errors import TrainingError
from bagmill.training.layouts.contract import SIGNALS, EpisodeEntry, Reader


@dataclass(frozen=True)
class Table:
    """A row for each step that `action_repeat` keeps."""

    episodes: list[EpisodeEntry]
    repeat: int
    bounds: Array  # each episode's first row, then the number of rows
    vectors: dict[str, Array]  # "state", "action" and "observations.NAME"
    outcomes: dict[str, Array]  # "terminated" and "truncated"; "reward", "success" and "fail" where known

    @classmethod
    def load(cls, reader: Reader, episodes: list[EpisodeEntry], repeat: int) -> "Table":
        names = [name for name in ("state", *reader.description.observations, "action") if name in reader.columns]
        signals = [name for name in SIGNALS if name in reader.columns and name != "sim_state"]
        if "reward" not in reader.description.signals and all(e.success is None for e in reader.description.episodes):
            signals.remove("reward")  # the formats hold zeros for it, which say nothing
        is_labelled = all(each.success is not None for each in episodes)
        vectors, outcomes = [], []
        for episode, found in zip(episodes, reader.numbers(episodes, names + signals), strict=True):
            if wrong := [name for name, values in found.items() if len(values) != episode.steps]:
                raise TrainingError(
                    f"Episode {episode.id} has {len(found[wrong[0]])} rows of {wrong[0]}, not {episode.steps}. "
                    "Copy the set again, or run `bagmill verify` in its project."
                )
            vectors.append({name: widened(found[name].reshape(episode.steps, -1)[::repeat]) for name in names})
            every_step = _outcomes({name: found[name].ravel() for name in signals}, episode, is_labelled)
            outcomes.append(_repeated(every_step, repeat))
        bounds = np.cumsum([0, *(len(each["terminated"]) for each in outcomes)])
        return cls(episodes, repeat, bounds, _joined(vectors), _joined(outcomes))

    def __len__(self) -> int:
        return int(self.bounds[-1])

    def episode_of(self, rows: Array) -> Array:
        return np.asarray(np.searchsorted(self.bounds, rows, side="right") - 1)

    def around(self, rows: Array, offsets: Array) -> tuple[Array, Array]:
        """Each row plus each offset, held within its episode, and where that took effect."""
        episodes, wanted = self.episode_of(rows)[..., None], rows[..., None] + offsets
        held = np.minimum(np.maximum(wanted, self.bounds[episodes]), self.bounds[episodes + 1] - 1)
        return held, held != wanted


def widened(values: Array) -> Array:
    """A copy. torch can do next to nothing with uint16."""
    return values.astype(np.int32 if values.dtype == np.uint16 else values.dtype)


def _outcomes(signals: dict[str, Array], episode: EpisodeEntry, is_labelled: bool) -> dict[str, Array]:
    """What was recorded, and else what the episode's label says of its last step."""
    found = {name: values if name == "reward" else values.astype(bool) for name, values in signals.items()}
    last = np.arange(episode.steps) == episode.steps - 1
    found.setdefault("terminated", last & (episode.success is not None))
    found.setdefault("truncated", last & ~found["terminated"])
    if is_labelled:
        found.setdefault("success", last & bool(episode.success))
    return {name: found[name] for name in ("terminated", "truncated", "reward", "success", "fail") if name in found}


def _repeated(outcomes: dict[str, Array], repeat: int) -> dict[str, Array]:
    """As ManiSkill's ActionRepeatWrapper: rewards add up, any end is an end, and the rest is the last step's."""
    steps = len(outcomes["terminated"])
    starts = np.arange(0, steps, repeat)
    joining = {"reward": np.add, "terminated": np.logical_or, "truncated": np.logical_or}
    return {
        name: joining[name].reduceat(each, starts) if name in joining else each[np.minimum(starts + repeat, steps) - 1]
        for name, each in outcomes.items()
    }


def _joined(episodes: Sequence[dict[str, Array]]) -> dict[str, Array]:
    return {name: np.concatenate([each[name] for each in episodes]) for name in episodes[0]}
