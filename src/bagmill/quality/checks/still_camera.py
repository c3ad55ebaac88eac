"""A picture that never changes. One episode cannot tell a frozen camera from a simulator's that sees nothing."""

from collections.abc import Iterator

from bagmill.quality.contract import Check, Measurement
from bagmill.quality.subject import Subject


def measure(subject: Subject) -> Iterator[Measurement]:
    from bagmill.quality.frozen import still_picture

    for signal, footage in subject.cameras.items():
        frames = subject.episode.frames[signal]
        yield from still_picture(signal, footage.thumbnails, footage.noise_samples, frames, subject.state)


CHECK = Check(
    "still_camera",
    version=0,
    measure=measure,
    detail="The picture never changes while the robot moves: the camera is frozen, or has no noise and sees nothing.",
)
