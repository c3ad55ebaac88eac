"""The statistics that LeRobot normalises by."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from bagmill.episode import Array, Layout
from bagmill.formats.lerobot import paths
from bagmill.formats.steps import vector_groups

QUANTILES = {"q01": 0.01, "q10": 0.10, "q50": 0.50, "q90": 0.90, "q99": 0.99}
# Past this many steps, quantiles come from evenly spaced ones, so that memory stays flat.
EXACT_QUANTILE_STEPS = 1_000_000

Statistics = dict[str, Any]


def measured_keys(layout: Layout) -> list[str]:
    observations = [paths.observation_key(feature.name) for feature in layout.group("observations")]
    return [*(paths.VECTOR_KEYS[group] for group in vector_groups(layout)), *observations, "next.reward"]


def as_matrix(column: pa.ChunkedArray) -> Array:
    array = column.combine_chunks()
    values: Array = (array.flatten() if pa.types.is_fixed_size_list(array.type) else array).to_numpy(
        zero_copy_only=False
    )
    return values.reshape(len(array), -1).astype(float)


def of_numbers(parts: Iterable[Array], steps: int) -> Statistics:
    """Of `steps` rows that come a part at a time."""
    stride, count = -(-steps // EXACT_QUANTILE_STEPS), 0
    sample, sizes, lows, highs, means, variances = [], [], [], [], [], []
    for part in parts:
        sample.append(part[-count % stride :: stride].copy())
        count += len(part)
        sizes.append(len(part))
        lows.append(part.min(axis=0))
        highs.append(part.max(axis=0))
        means.append(part.mean(axis=0))
        variances.append(part.var(axis=0))
    mean = np.average(means, axis=0, weights=sizes)
    variance = np.average(np.array(variances) + (np.array(means) - mean) ** 2, axis=0, weights=sizes)
    quantiles = np.quantile(np.concatenate(sample), list(QUANTILES.values()), axis=0)
    found = {"min": np.min(lows, axis=0), "max": np.max(highs, axis=0), "mean": mean, "std": np.sqrt(variance)}
    found |= dict(zip(QUANTILES, quantiles, strict=True))
    return {name: values.tolist() for name, values in found.items()} | {"count": [count]}


def of_colours(weights: Array, steps: int) -> Statistics:
    """From how often each level of red, green and blue occurs, shaped (3, 256)."""
    levels, shares = np.arange(256) / 255, weights / weights.sum(axis=1, keepdims=True)
    mean, below = shares @ levels, shares.cumsum(axis=1)
    found = {
        "min": levels[(shares > 0).argmax(axis=1)],
        "max": levels[255 - (shares[:, ::-1] > 0).argmax(axis=1)],
        "mean": mean,
        "std": np.sqrt((shares * (levels - mean[:, None]) ** 2).sum(axis=1)),
        **{name: levels[(below >= share).argmax(axis=1)] for name, share in QUANTILES.items()},
    }
    return {name: values.reshape(3, 1, 1).tolist() for name, values in found.items()} | {"count": [steps]}
