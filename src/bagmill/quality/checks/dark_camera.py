"""A dark picture, judged by its brightest hundredth: a black backdrop is not dark, and one small lamp is no light."""

from collections.abc import Iterator

from bagmill.quality.contract import Check, Measurement, Threshold
from bagmill.quality.subject import Subject

_DARK_S = 0.5
_SAMPLES_A_SECOND = 10


def measure(subject: Subject) -> Iterator[Measurement]:
    import numpy as np

    from bagmill.quality.arrays import least_within, run_around
    from bagmill.spool import blocks

    fps = float(subject.schema.rate)
    stride = max(1, round(fps / _SAMPLES_A_SECOND))
    for signal, (thumbnails, *_) in subject.colour_cameras.items():
        samples = thumbnails.reshape(len(thumbnails), -1)[::stride]
        batches = (batch.astype(np.int32) for _, batch in blocks(samples))
        index = int(0.99 * (samples.shape[1] - 1))
        levels = np.concatenate([np.partition(batch, index, axis=1).take(index, axis=1) for batch in batches])
        lasting = -least_within(-levels, max(1, round(_DARK_S * fps / stride)))
        darkest = int(lasting.argmin())
        start, end = run_around(levels <= 1.5 * lasting[darkest] + 4, darkest)
        yield Measurement(signal, start * stride, min(end * stride, len(thumbnails)), float(lasting[darkest]) / 255)


CHECK = Check(
    "dark_camera",
    version=0,
    measure=measure,
    detail="The picture's brightest parts reach {value:.0%} of white.",
    column="brightness",
    meaning="Of the brightest parts of the picture in its darkest second, from 0 to 1",
    threshold=Threshold(0.16, is_floor=True),
)
