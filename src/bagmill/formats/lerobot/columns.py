"""Converts between arrays with a row for each step and the columns of a table of steps."""

import numpy as np
import pyarrow as pa

from bagmill.model.episode import Array


def as_column(values: Array) -> pa.Array:
    """One number a step is always a plain column, and not a list."""
    flat = pa.array(values.ravel())
    return flat if values.size == len(values) else pa.FixedSizeListArray.from_arrays(flat, values.shape[1])


def as_array(column: pa.ChunkedArray) -> Array:
    """The column with the shape (steps, values)."""
    values = column.combine_chunks()
    flat = values.flatten() if pa.types.is_fixed_size_list(values.type) else values
    return np.asarray(flat.to_numpy(zero_copy_only=False)).reshape(len(values), -1)
