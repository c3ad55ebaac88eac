"""How much later a camera is stamped than the joints, from the motion in its pictures."""

from bagmill.quality.latency.estimate import Estimate, episode_latency

__all__ = ["Estimate", "episode_latency"]
