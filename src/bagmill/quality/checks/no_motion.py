"""A robot that does not move."""

from collections.abc import Iterator

from bagmill.quality.contract import Check, Measurement, Threshold
from bagmill.quality.subject import Subject


def measure(subject: Subject) -> Iterator[Measurement]:
    import numpy as np

    from bagmill.quality.arrays import ranked

    magnitude, widest = max(part.magnitude for part in subject.state), []
    for part in subject.state:
        # Noise covers a few of its own steps, and an encoder may flicker by a tick.
        steps, sizes = abs(part.changes), np.maximum(abs(part.values).max(axis=0), min(part.magnitude, np.pi))
        trembling = 3 * ranked(steps, max(0.5, 1 - 5 / len(steps))) + 0.002 * sizes
        ranges = np.ptp(part.positions, axis=0) - (0 if part.is_rate else np.minimum(trembling, 0.1 * magnitude))
        widest.append(float(ranges[~part.rates | part.is_rate].max(initial=0)))
    yield Measurement(subject.state[int(np.argmax(widest))].signal, 0, len(subject.episode), max(widest))


CHECK = Check(
    "no_motion",
    version=0,
    measure=measure,
    detail="No value of the state moves by more than {value:.2g} and its noise.",
    column="motion",
    meaning="The widest range of any value of the state, in its own unit, less its noise",
    threshold=Threshold(0.01, is_floor=True),
)
