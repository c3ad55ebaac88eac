"""The numbers of the loaded episodes, end to end in memory."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bagmill.formats.names import SIGNALS, flat_name
from bagmill.model.annotations import INSTRUCTION, from_runs, run_starts
from bagmill.model.columns import widened
from bagmill.model.episode import Array, CameraSpec
from bagmill.training.errors import TrainingError
from bagmill.training.layouts.contract import EpisodeEntry, Reader


@dataclass(frozen=True)
class Table:
    """A row for each step that `action_repeat` keeps."""

    episodes: list[EpisodeEntry]
    repeat: int
    bounds: Array  # each episode's first row, then the number of rows
    vectors: dict[str, Array]  # "state", "action" and "observations.NAME"
    outcomes: dict[str, Array]  # "terminated" and "truncated"; "reward", "success" and "fail" where known
    annotations: dict[str, Array]  # by name, with `instruction` always; texts are Python objects

    @classmethod
    def load(cls, reader: Reader, episodes: list[EpisodeEntry], repeat: int) -> "Table":
        names = [name for name in ("state", *reader.description.observations, "action") if name in reader.columns]
        signals = [name for name in SIGNALS if name in reader.columns and name != "sim_state"]
        if "reward" not in reader.description.signals and all(
            episode.success is None for episode in reader.description.episodes
        ):
            signals.remove("reward")  # the formats hold zeros for it, which say nothing
        is_labelled = all(episode.success is not None for episode in episodes)
        vectors, outcomes, annotations = [], [], []
        annotated = reader.description.annotations
        for episode, arrays in zip(episodes, reader.numbers(episodes, [*names, *signals, *annotated]), strict=True):
            if wrong := [name for name, values in arrays.items() if len(values) != episode.steps]:
                raise TrainingError(
                    f"Episode {episode.id} has {len(arrays[wrong[0]])} rows of {wrong[0]}, not {episode.steps}. "
                    "Copy the set again, or run `bagmill verify` in its project."
                )
            vectors.append({name: widened(arrays[name].reshape(episode.steps, -1)[::repeat]) for name in names})
            every_step = _outcomes({name: arrays[name].ravel() for name in signals}, episode, is_labelled)
            outcomes.append(_repeated(every_step, repeat))
            said = {INSTRUCTION: np.full(episode.steps, episode.instruction, object)}
            said |= {annotation.name: arrays[column].ravel() for column, annotation in annotated.items()}
            annotations.append({name: _compact(values[::repeat]) for name, values in said.items()})
        bounds = np.cumsum([0, *(len(outcome["terminated"]) for outcome in outcomes)])
        return cls(episodes, repeat, bounds, _joined(vectors), _joined(outcomes), _joined(annotations))

    def __len__(self) -> int:
        return int(self.bounds[-1])

    def episode_of(self, rows: Array) -> Array:
        return np.asarray(np.searchsorted(self.bounds, rows, side="right") - 1)

    def around(self, rows: Array, offsets: Array) -> tuple[Array, Array]:
        """Each row plus each offset, clamped to the row's episode, and a mask of those that were clamped."""
        episodes, wanted = self.episode_of(rows)[..., None], rows[..., None] + offsets
        held = np.minimum(np.maximum(wanted, self.bounds[episodes]), self.bounds[episodes + 1] - 1)
        return held, held != wanted


def stacked_masks(episodes: Sequence[EpisodeEntry], cameras: Sequence[CameraSpec]) -> dict[str, Array]:
    """The masks of a set with `pad`, with a row for each episode, under the names that items give their values."""
    presences = [episode.present for episode in episodes if episode.present]
    names = {
        key: key.removeprefix("observations.")
        for key in (presences[0] if presences else ())
        if not key.startswith(("cameras.", "depth."))
    }
    names |= {camera.signal: flat_name(camera) for camera in cameras if presences}
    return {name: np.array([present[key] for present in presences], bool) for key, name in names.items()}


def _compact(values: Array) -> Array:
    """A copy in which a run of equal texts shares one string."""
    starts = run_starts(values)
    return from_runs(values[starts], starts, len(values))


def _outcomes(signals: dict[str, Array], episode: EpisodeEntry, is_labelled: bool) -> dict[str, Array]:
    """Each outcome as it was recorded, or else from the episode's label, which speaks of the last step."""
    outcomes = {name: values if name == "reward" else values.astype(bool) for name, values in signals.items()}
    last = np.arange(episode.steps) == episode.steps - 1
    outcomes.setdefault("terminated", last & (episode.success is not None))
    outcomes.setdefault("truncated", last & ~outcomes["terminated"])
    if is_labelled:
        outcomes.setdefault("success", last & bool(episode.success))
    return {
        name: outcomes[name] for name in ("terminated", "truncated", "reward", "success", "fail") if name in outcomes
    }


def _repeated(outcomes: dict[str, Array], repeat: int) -> dict[str, Array]:
    """As ManiSkill's ActionRepeatWrapper: rewards add up, any end is an end, and the rest is the last step's."""
    steps = len(outcomes["terminated"])
    starts = np.arange(0, steps, repeat)
    joining = {"reward": np.add, "terminated": np.logical_or, "truncated": np.logical_or}
    return {
        name: joining[name].reduceat(values, starts)
        if name in joining
        else values[np.minimum(starts + repeat, steps) - 1]
        for name, values in outcomes.items()
    }


def _joined(episodes: Sequence[dict[str, Array]]) -> dict[str, Array]:
    return {name: np.concatenate([arrays[name] for arrays in episodes]) for name in episodes[0]}
