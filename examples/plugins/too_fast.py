"""A check plug-in: keeps out episodes in which a joint moves faster than the robot should."""

import numpy as np

from bagmill import plugins


@plugins.check("too_fast", version=1, above=2.0, keeps_out=True)
def too_fast(episode):
    """The highest speed of any state value, in its own unit per second."""
    if len(episode.state) < 2:
        return None
    seconds = np.diff(episode.time_ns) / 1e9
    return np.abs(np.diff(episode.state, axis=0) / seconds[:, None]).max()
