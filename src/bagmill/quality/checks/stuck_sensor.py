"""A reading that stands still while its command moves on."""

from collections.abc import Iterator

from bagmill.quality.contract import Check, Measurement, Threshold
from bagmill.quality.subject import Subject


def measure(subject: Subject) -> Iterator[Measurement]:
    from bagmill.quality.stuck import stuck_readings

    for signal, fit in subject.fits.items():
        yield Measurement(signal, 0, 0, 0.0)  # the column's value where nothing is stuck
        if not subject.sampling[signal].on_change:
            yield from stuck_readings(fit)


CHECK = Check(
    "stuck_sensor",
    version=0,
    measure=measure,
    detail="{about} reads the same for {value:.2f} s while its command moves on.",
    column="stuck_s",
    meaning="The longest that a reading stands still while its command moves on",
    threshold=Threshold(0.35),
    keeps_out=True,
)
