"""A joint that stays far from its command."""

from collections.abc import Iterator

from bagmill.quality.contract import Check, Measurement, Threshold
from bagmill.quality.subject import Subject

_LASTING_S = 0.3  # an error counts if it lasts this long, so that the answer to a sudden command is no error
_CATCHING_UP_S = 1.5  # after a take-over, controllers go slowly to where the new driver is
_LEAST_TRAVEL = 0.1  # in the part's own unit; an arm that stands still has no large error


def measure(subject: Subject) -> Iterator[Measurement]:
    import numpy as np

    from bagmill.quality.arrays import least_within, run_around

    for signal, fit in subject.fits.items():
        part = fit.state
        judged = fit.follows & ~fit.grippers & ~part.rates[fit.columns]
        if not judged.any():
            continue
        expected, columns = fit.expected[:, judged], fit.columns[judged]
        travel = max(float(np.ptp(expected, axis=0).max()), _LEAST_TRAVEL, 0.05 * part.magnitude)
        errors = abs(part.values[:, columns] - expected) / travel
        errors[: part.steps_in(_LASTING_S)] = 0  # the joint may still be on its way to the first command
        for step in subject.take_overs.tolist():
            errors[step : step + part.steps_in(_CATCHING_UP_S)] = 0
        lasting = least_within(errors, part.steps_in(_LASTING_S))
        step, column = divmod(int(lasting.argmax()), len(columns))
        worst = float(lasting[step, column])
        yield Measurement(signal, *run_around(errors[:, column] >= worst / 2, step), worst, part.names[columns[column]])


CHECK = Check(
    "tracking_error",
    version=0,
    measure=measure,
    detail="{about} is off its command by {value:.0%} of the part's travel.",
    column="tracking_error",
    meaning="Command against state after that lag, at worst, as a share of their travel",
    threshold=Threshold(0.2),
)
