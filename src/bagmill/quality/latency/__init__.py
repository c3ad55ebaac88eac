"""How much later a camera is stamped than the joints, from the motion in its pictures."""

from bagmill.quality.latency.estimate import POOLED_S, Estimate, Filmed, episode_latency, pooled_latency

__all__ = ["POOLED_S", "Estimate", "Filmed", "episode_latency", "pooled_latency"]
