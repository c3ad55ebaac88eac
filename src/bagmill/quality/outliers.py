"""How far each episode of a task lies from the others: in its length, travel, frame rate and place."""

from collections.abc import Sequence

import numpy as np

from bagmill.model.episode import Array, EpisodeSchema
from bagmill.quality.measurements import Summaries

LEAST_EPISODES = 5


def outlier_scores(summaries: Summaries, durations_s: Sequence[float], schema: EpisodeSchema) -> tuple[Array, Array]:
    """Each episode's score, and which of `traits` gave it."""
    count = len(schema.names("state"))
    ranges = np.median((summaries.highs - summaries.lows)[:, :count], axis=0)
    scales = np.maximum(ranges, 0.1 * np.median(abs(summaries.means[:, :count]), axis=0))
    for start, end in schema.parts("state").values():
        scales[start:end] = scales[start:end].max(initial=0.01)
    travel = summaries.travel + 0.1 * np.median(summaries.travel) + 0.01
    values = np.c_[np.log(durations_s), np.log(travel), summaries.pace, summaries.means[:, :count]]
    # Episodes that happen to be much alike must not make an outlier of one that differs a little.
    least = np.r_[0.12, 0.15, 0.08, 0.15 * scales]
    apart = abs(values - np.median(values, axis=0))
    scores = apart / np.maximum(1.4826 * np.median(apart, axis=0), least)
    return scores.max(axis=1), scores.argmax(axis=1)


def traits(schema: EpisodeSchema) -> list[tuple[str | None, str]]:
    """The signal and the name of each trait by which episodes are compared."""
    means = [(part.signal, f"mean of {name}") for part in schema.group("state") for name in part.names]
    return [(None, "length"), (None, "distance travelled"), (None, "cameras' frame rate"), *means]
