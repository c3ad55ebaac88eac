"""A camera's latency for its flag. A few seconds cannot measure one finely, but can show one that is plainly there."""

import numpy as np

from bagmill.episode import Array, Times
from bagmill.quality.latency import Estimate, cues, episode_latency, models
from bagmill.quality.latency.excerpts import excerpt_of
from bagmill.quality.latency.intervals import interval_of
from bagmill.units import SECOND

_SHORT_S = (2.5, 8)
_LAGS_S = np.linspace(-0.4, 0.4, 15)
_WIDEST_OPINION_S, _WIDEST_S = 0.15, 0.1
_LEAST_NOVELTY = 0.1


def lateness(glimpses: Array, frame_ns: Times, state: Array, step_ns: Times) -> Estimate | None:
    found = episode_latency(glimpses, frame_ns, state, step_ns)
    is_short = _SHORT_S[0] < (step_ns[-1] - step_ns[0]) / SECOND < _SHORT_S[1]
    if found or not is_short or not (excerpt := excerpt_of(glimpses, frame_ns, state, step_ns, _SHORT_S[1])):
        return found
    motion = models.Motion([excerpt], _LAGS_S, 10)
    if len(excerpt.times_s) <= 20 or not motion.count or motion.novelty() < _LEAST_NOVELTY:
        return None
    levels, (flow, change) = cues.brightness([excerpt], 64), cues.movement(excerpt)
    fits = (
        models.by_position(motion, levels, models.Search([5, 9], largest=3, beam=1, kept=3)),
        models.by_appearance(motion, levels),
        models.by_velocity(motion, flow),
        models.by_speed(motion, change),
    )
    intervals = (interval_of(each, _LAGS_S, motion.episodes) for each in fits)
    opinions = [each for each in intervals if each and each.reach_s < _WIDEST_OPINION_S]
    if len(opinions) < 2:
        return None
    # On so little, any one model may be sure and wrong. So two must be that sure, and none say otherwise.
    lags_s, reaches_s, _ = np.array(opinions).T
    lag_s = float(np.median(lags_s))
    reach_s = float(max(np.sort(reaches_s)[1], abs(lags_s - lag_s).max()))
    return Estimate(round(lag_s, 4), round(reach_s, 4)) if reach_s <= _WIDEST_S else None
