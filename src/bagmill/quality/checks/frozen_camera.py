"""A live picture that stands still while the robot moves."""

from collections.abc import Iterator

from bagmill.quality.contract import Check, Measurement, Threshold
from bagmill.quality.subject import Subject


def measure(subject: Subject) -> Iterator[Measurement]:
    from bagmill.quality.frozen import frozen_pictures

    for signal, footage in subject.cameras.items():
        yield Measurement(signal, 0, 0, 0.0)  # the column's value where nothing is frozen
        frames = subject.episode.frames[signal]
        yield from frozen_pictures(signal, footage.thumbnails, footage.noise_samples, frames, subject.state)


CHECK = Check(
    "frozen_camera",
    version=0,
    measure=measure,
    detail="The picture stands still for {value:.2f} s while the robot moves.",
    column="frozen_s",
    meaning="The longest that a live picture stands still while the robot moves",
    threshold=Threshold(0.35),
    keeps_out=True,
)
