"""The statistics that LeRobot normalises by."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow.parquet as pq

from bagmill.formats.lerobot import names
from bagmill.formats.lerobot.columns import as_array
from bagmill.formats.steps import vector_groups
from bagmill.model.episode import Array, EpisodeSchema
from bagmill.model.padding import mask_shapes

QUANTILES = {"q01": 0.01, "q10": 0.10, "q50": 0.50, "q90": 0.90, "q99": 0.99}
# Past this many steps, quantiles come from evenly spaced ones, so that memory stays flat.
EXACT_QUANTILE_STEPS = 1_000_000
_SORTED_AT_ONCE = 50_000  # values, or else one column; sorting takes four times the memory of the sample

Statistics = dict[str, Any]


def measured_keys(schema: EpisodeSchema) -> list[str]:
    """The columns of which each episode has statistics."""
    observations = [feature.signal for feature in schema.group("observations")]
    return [names.column_key(column) for column in (*vector_groups(schema), *observations, "reward")]


def read_numbers(path: Path, schema: EpisodeSchema, keys: Sequence[str] = ()) -> dict[str, Array]:
    """These columns of a data file, or else the `measured_keys`, each as (steps, names). Padding is NaN."""
    keys = list(keys or measured_keys(schema))
    masks = {names.column_key(column): names.mask_key(column) for column in mask_shapes(schema)}
    masks = {key: masks[key] for key in keys if key in masks}
    with pq.ParquetFile(path) as file:
        table = file.read([*keys, *masks.values()], use_threads=False)
    numbers = {key: as_array(table[key]).astype(float) for key in keys}
    for key, mask in masks.items():
        numbers[key][~as_array(table[mask])] = np.nan
    return numbers


def stride_for(steps: int) -> int:
    return -(-steps // EXACT_QUANTILE_STEPS)


class Part(NamedTuple):
    """What the statistics need of some consecutive rows. Values that are not finite are left out."""

    steps: int
    moments: Array  # of each column: the count, least, greatest, mean, and sum of squared deviations
    sample: Array

    @classmethod
    def of(cls, rows: Array, first_step: int, stride: int) -> Self:
        sample = rows[-first_step % stride :: stride]
        with np.errstate(over="ignore"):
            smaller = sample.astype(np.float32)
        sample = smaller if (smaller == sample).all(where=~np.isnan(sample)) else sample.copy()
        known = np.isfinite(rows)
        size = known.sum(axis=0)
        mean = rows.sum(axis=0, where=known) / np.maximum(size, 1)
        squares = np.square(rows - mean).sum(axis=0, where=known)
        low, high = rows.min(axis=0, where=known, initial=np.inf), rows.max(axis=0, where=known, initial=-np.inf)
        return cls(len(rows), np.array([size, low, high, mean, squares]), sample)


class FeatureStatistics:
    """The statistics of `steps` rows that come a part at a time."""

    def __init__(self, steps: int) -> None:
        self._stride, self._count = stride_for(steps), 0
        self._sample: list[Array] = []
        self._moments: list[Array] = []

    def add(self, rows: Array) -> Self:
        return self.add_part(Part.of(rows, self._count, self._stride))

    def add_part(self, part: Part) -> Self:
        self._sample.append(part.sample)
        self._moments.append(part.moments)
        self._count += part.steps
        return self

    def statistics(self) -> Statistics:
        sizes, lows, highs, means, squares = np.stack(self._moments, axis=1)
        size = np.maximum(sizes.sum(axis=0), 1)
        mean = (means * sizes).sum(axis=0) / size
        variance = (squares + sizes * (means - mean) ** 2).sum(axis=0) / size
        quantiles = np.hstack([_quantiles(columns) for columns in self._sampled_columns()])
        stats = {"min": lows.min(axis=0), "max": highs.max(axis=0), "mean": mean, "std": np.sqrt(variance)}
        stats |= dict(zip(QUANTILES, quantiles, strict=True))
        # A column with no number at all gets zeros.
        return {name: np.where(sizes.any(axis=0), values, 0).tolist() for name, values in stats.items()} | {
            "count": [self._count]
        }

    def _sampled_columns(self) -> Iterator[Array]:
        width = max(1, _SORTED_AT_ONCE // sum(map(len, self._sample)))
        for first in range(0, self._sample[0].shape[1], width):
            yield np.concatenate([part[:, first : first + width] for part in self._sample], dtype=float)


def _quantiles(sample: Array) -> Array:
    shares, known = list(QUANTILES.values()), np.isfinite(sample)
    if known.all():
        return np.quantile(sample, shares, axis=0)
    columns = (column[rows] if rows.any() else [0.0] for column, rows in zip(sample.T, known.T, strict=True))
    return np.transpose([np.quantile(column, shares) for column in columns])


def of_levels(weights: Array, steps: int) -> Statistics:
    """A camera's statistics from its histogram: of red, green and blue scaled to 1, or of millimetres."""
    channels, count = weights.shape
    weights = weights if weights.any() else weights + 1  # a camera that only the other side has
    levels, shares = np.arange(count) / (255 if channels == 3 else 1), weights / weights.sum(axis=1, keepdims=True)
    mean, below = shares @ levels, shares.cumsum(axis=1)
    stats = {
        "min": levels[(shares > 0).argmax(axis=1)],
        "max": levels[count - 1 - (shares[:, ::-1] > 0).argmax(axis=1)],
        "mean": mean,
        "std": np.sqrt((shares * (levels - mean[:, None]) ** 2).sum(axis=1)),
        **{name: levels[(below >= share).argmax(axis=1)] for name, share in QUANTILES.items()},
    }
    return {name: values.reshape(channels, 1, 1).tolist() for name, values in stats.items()} | {"count": [steps]}
