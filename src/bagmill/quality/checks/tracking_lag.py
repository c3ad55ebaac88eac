"""How late the state follows its command. It has a column and no threshold, so it raises no flag."""

from collections.abc import Iterator

from bagmill.quality.contract import Check, Measurement
from bagmill.quality.subject import Subject


def measure(subject: Subject) -> Iterator[Measurement]:
    fits = [fit for fit in subject.fits.values() if fit.lag_s is not None]
    if largest := max(fits, key=lambda fit: len(fit.columns), default=None):
        yield Measurement(largest.state.signal, 0, 0, round(largest.lag_s or 0.0, 4))


CHECK = Check(
    "tracking_lag",
    version=0,
    measure=measure,
    column="tracking_lag_s",
    meaning="How long the state usually takes to follow its command",
)
