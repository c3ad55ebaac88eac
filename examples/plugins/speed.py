"""A column plug-in: the speed of each value of the state. Use it as `observations: {speed: {plugin: speed}}`."""

import numpy as np

from bagmill import plugins


@plugins.column("speed", version=1)
def speed(episode):
    """From the step before, since a policy on the robot cannot see the next one. The first step has 0."""
    return np.diff(episode.state, axis=0, prepend=episode.state[:1]) * episode.row["fps"]
