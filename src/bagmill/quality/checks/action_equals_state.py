"""An action that is a copy of the state, and so never leads it. A copy that was held may be up to a step old."""

from collections.abc import Iterator

from bagmill.quality.contract import Check, Measurement, Threshold
from bagmill.quality.subject import Subject


def measure(subject: Subject) -> Iterator[Measurement]:
    import numpy as np

    for signal, fit in subject.fits.items():
        part, columns = fit.state, fit.columns
        changes, noise = part.changes[:, columns], part.noise[columns]
        moving = (abs(changes) > np.maximum(10 * noise, 1e-3 * part.usual_range)) & ~fit.grippers
        if moving.any(axis=1).sum() >= 5:
            ahead = (fit.commands[1:] - part.values[1:, columns])[moving] / changes[moving]
            yield Measurement(signal, 0, len(part.values), float(((ahead > -1) & (ahead < 0.25)).mean()))


CHECK = Check(
    "action_equals_state",
    version=0,
    measure=measure,
    detail="The action equals the state at {value:.0%} of the moving steps.",
    column="copied_share",
    meaning="The share of moving steps at which the action equals the state",
    threshold=Threshold(0.9),
)
