"""The space that an RLDS export takes."""

from dataclasses import replace

from bagmill.formats.options import FormatOptions
from bagmill.formats.rlds.options import RldsOptions
from bagmill.formats.trial import Estimate, Trial, number_bytes
from bagmill.model.episode import EpisodeSchema

SHARD_BYTES = 16 << 20

_SET_BYTES, _EPISODE_BYTES = 12_000, 5_000  # descriptions, names and facts
_STEP_BYTES = 24  # flags, numbering and time


def estimate(trial: Trial, options: FormatOptions) -> Estimate:
    assert isinstance(options, RldsOptions)
    if options.layout == "robomimic":  # it has a step for the final observation
        trial = replace(trial, steps=trial.steps + trial.episodes)
    records = bytes_without_pictures(trial.schema, trial.episodes, trial.steps)
    records += trial.steps * len(trial.instruction.encode()) + sum(map(trial.file_bytes, trial.schema.cameras))
    # Each episode's record is kept too where several are joined into a shard.
    is_joined = trial.episodes > 1.5 and records / trial.episodes < SHARD_BYTES / 2
    return Estimate(_SET_BYTES + records, records * is_joined)


def bytes_without_pictures(schema: EpisodeSchema, episodes: float, steps: float) -> float:
    return steps * (_STEP_BYTES + number_bytes(schema) + 8 * len(schema.signals)) + episodes * _EPISODE_BYTES
