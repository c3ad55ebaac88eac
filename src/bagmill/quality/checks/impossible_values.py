"""Steps that no robot could have made, whichever reader they come from."""

from collections.abc import Iterator

from bagmill.quality.contract import Check, Measurement
from bagmill.quality.subject import Subject


def measure(subject: Subject) -> Iterator[Measurement]:
    from bagmill.quality.audit import frozen_commands, impossible_commands, impossible_motion, not_finite

    yield from not_finite(subject.episode, subject.schema)
    if subject.can_be_judged:
        for part in subject.sampled_state:
            yield from impossible_motion(part)
        for fit in subject.fits.values():
            yield from impossible_commands(fit, subject.take_overs)
            # A single goal and an `initial` are meant to stand still.
            if all(subject.sampling[signal].rate_hz for signal in fit.command_signals):
                yield from frozen_commands(fit)


CHECK = Check(
    "impossible_values",
    version=0,
    measure=measure,
    detail="These values cannot be right: {about}.",
    keeps_out=True,
    judges_any_episode=True,
)
