"""A camera that is stamped earlier or later than the joints that it shows."""

from collections.abc import Iterator

from bagmill.quality.contract import Check, Measurement, Threshold
from bagmill.quality.subject import Subject


def measure(subject: Subject) -> Iterator[Measurement]:
    import numpy as np

    from bagmill.quality.latency import episode_latency

    for signal, footage in subject.colour_cameras.items():
        joints = np.hstack([part.positions for part in subject.state])
        if estimate := episode_latency(footage.thumbnails, footage.frame_ns, joints, subject.episode.time_ns):
            yield Measurement(signal, 0, len(joints), estimate.latency_s, doubt=estimate.uncertainty_s)


CHECK = Check(
    "camera_latency",
    version=0,
    measure=measure,
    detail="The camera is stamped {value:+.3f} s (±{doubt:.3f}) from the joints; see `bagmill latency`.",
    column="camera_latency_s",
    meaning="How much later a camera is stamped than the joints",
    threshold=Threshold(0.03),
    is_signed=True,
)
