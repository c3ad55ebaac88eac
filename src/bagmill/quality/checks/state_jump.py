"""A state that leaps as no body can move."""

from collections.abc import Iterator

from bagmill.quality.contract import Check, Measurement, Threshold
from bagmill.quality.subject import Subject


def measure(subject: Subject) -> Iterator[Measurement]:
    import numpy as np

    from bagmill.quality.jumps import state_jumps

    resets = np.zeros(len(subject.episode), bool)
    for signal in {"signals.terminated", "signals.truncated"} & set(subject.episode.values):
        resets |= subject.episode.values[signal].any(axis=1)
    for part in subject.sampled_state:
        yield from state_jumps(part, subject.state, subject.action, subject.fits.get(part.signal), resets)


CHECK = Check(
    "state_jump",
    version=0,
    measure=measure,
    detail="{about} leaps {value:.0f} times as far as an ordinary sudden change.",
    column="jump_ratio",
    meaning="The largest leap of the state, as a multiple of its fastest ordinary step",
    threshold=Threshold(5),
    keeps_out=True,
)
