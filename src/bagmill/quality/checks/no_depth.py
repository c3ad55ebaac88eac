"""A depth camera that has no reading in any picture."""

from collections.abc import Iterator

from bagmill.quality.contract import Check, Measurement
from bagmill.quality.subject import Subject


def measure(subject: Subject) -> Iterator[Measurement]:
    blank = (signal for signal, footage in subject.cameras.items() if footage.is_blank)
    return (Measurement(signal, 0, len(subject.episode), 1.0) for signal in blank)


CHECK = Check(
    "no_depth",
    version=0,
    measure=measure,
    detail="No depth picture has a reading.",
    keeps_out=True,
    judges_any_episode=True,
)
