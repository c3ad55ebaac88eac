"""openpi's `norm_stats.json`: statistics of the state, and of the chunks of actions that its loader makes."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from bagmill.errors import DatasetError, did_you_mean, listed
from bagmill.formats.lerobot import names, statistics
from bagmill.formats.lerobot.options import LerobotOptions
from bagmill.formats.selection import Selection
from bagmill.model.episode import Array, EpisodeSchema

# Past this many rows of actions, chunks begin at evenly spaced steps, so that the time stays flat.
EXACT_CHUNK_ROWS = 2_000_000
_ROWS_AT_ONCE = 50_000
_STATE, _ACTION = names.column_key("state"), names.column_key("action")


def check_relative(selection: Selection) -> None:
    """openpi subtracts from each value of the action the state's value in the same place."""
    schema = selection.schema
    states, actions = schema.parts("state"), schema.parts("action")
    for name in selection.options_of(LerobotOptions).openpi.relative:
        if name not in actions:
            raise DatasetError(
                f"`openpi.relative` names {name!r}, but the action has {listed(actions)}."
                f"{did_you_mean(name, actions)} Correct the name."
            )
        state, action = (_value_names(schema, f"{group}.{name}") for group in ("state", "action"))
        is_reordered = state != action and set(state) == set(action)
        if states.get(name) != actions[name] or is_reordered or action[0].startswith("delta_"):
            raise DatasetError(
                f"`openpi.relative` names {name!r}, but openpi subtracts by place, and the action's {listed(action)} "
                f"lie where the state has {listed(schema.names('state')[slice(*actions[name])])}. Give the state and "
                "the action that part in the same place, as absolute values in one order, or remove it from `relative`."
            )


def _value_names(schema: EpisodeSchema, signal: str) -> tuple[str, ...]:
    return next((feature.names for feature in schema.features if feature.signal == signal), ())


def write_statistics(
    selection: Selection, episodes: Sequence[Path], whole: statistics.Statistics, folder: Path
) -> None:
    """`episodes` has each episode's data file, and `whole` the set's statistics by column."""
    schema, options = selection.schema, selection.options_of(LerobotOptions).openpi
    if not (parts := schema.parts("action")):
        return
    is_relative = np.zeros(len(schema.names("action")), bool)
    for name in options.relative:
        is_relative[slice(*parts[name])] = True
    steps = sum(member.steps for member in selection.members)
    stride = -(-steps * options.horizon // EXACT_CHUNK_ROWS)
    actions, before = statistics.FeatureStatistics(steps * options.horizon // stride), 0
    for member, path in zip(selection.members, episodes, strict=True):
        if len(starts := np.arange(-before % stride, member.steps, stride)):
            numbers = statistics.read_numbers(path, schema, [_STATE, _ACTION])
            for rows in _chunks(numbers[_STATE], numbers[_ACTION], starts, options.horizon, is_relative):
                actions.add(rows)
        before += member.steps
    stats = {"state": whole[_STATE], "actions": actions.statistics()}
    content = {
        "norm_stats": {key: {name: stats[key][name] for name in ("mean", "std", "q01", "q99")} for key in stats},
        # For the config to read, so that it cannot disagree. openpi's `DeltaActions` takes the mask as it is.
        "action_horizon": options.horizon,
        "delta_mask": is_relative[: len(schema.names("state"))].tolist(),
        "action_dim": len(is_relative),
    }
    (folder / names.NORM_STATS).write_text(json.dumps(content, indent=2))


def _chunks(state: Array, action: Array, starts: Array, horizon: int, is_relative: Array) -> Iterator[Array]:
    """The rows of the chunks that begin at `starts`. Past the end, lerobot repeats the last action."""
    columns = np.flatnonzero(is_relative)
    for block in np.array_split(starts, -(-len(starts) * horizon // _ROWS_AT_ONCE)):
        # Ordered by the place in the chunk, so that evenly spaced rows come from all places.
        rows = action[np.minimum(np.arange(horizon)[:, None] + block, len(action) - 1)]
        rows[..., columns] -= state[np.ix_(block, columns)]
        yield rows.reshape(-1, action.shape[1])
