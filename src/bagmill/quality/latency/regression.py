"""Ridge regression of many columns at many lags, judged on blocks of time that it has not seen."""

from typing import NamedTuple

import numpy as np

from bagmill.model.episode import Array

BLOCK_ROWS = 10
_RIDGE = 1e-2
_ALIKE = 2  # neighbouring rows are alike, so that a term memorises more than one


class Misfit(NamedTuple):
    """Squared errors as shares of each column's own square: (lags, blocks, columns)."""

    fitted: Array  # the block's residual times its residual when held out, which discounts what is only memorised
    held_out: Array


def regress(terms: Array, columns: Array) -> Misfit:
    """`terms` is (lags, rows, terms) and `columns` is (rows, columns)."""
    lags, rows, count = terms.shape
    blocks = -(-rows // BLOCK_ROWS)
    x, y = (
        np.zeros((*array.shape[:-2], blocks * BLOCK_ROWS, array.shape[-1]), np.float32) for array in (terms, columns)
    )
    x[:, :rows], y[:rows] = terms, columns / (np.linalg.norm(columns, axis=0) + 1e-9)
    gram = (x.transpose(0, 2, 1) @ x).astype(float)
    ridge = _RIDGE * np.trace(gram, axis1=1, axis2=2).mean() / count + 1e-12
    solved = x @ np.linalg.inv(gram + ridge * np.eye(count)).astype(np.float32)
    residual = (y - solved @ (x.transpose(0, 2, 1) @ y)).reshape(lags, blocks, BLOCK_ROWS, -1)
    # A block's residual under a fit without it follows from its own corner of the hat matrix.
    solved, x = (array.reshape(lags, blocks, BLOCK_ROWS, count) for array in (solved, x))
    corner = np.eye(BLOCK_ROWS, dtype=np.float32) * 1.0001 - solved @ x.transpose(0, 1, 3, 2)
    unseen = np.linalg.inv(corner) @ residual
    return Misfit(np.einsum("lbrc,lbrc->lbc", residual, unseen), np.einsum("lbrc,lbrc->lbc", unseen, unseen))


def rough_errors(terms: Array, columns: Array) -> Array:
    """A cheap guess at each column's held-out error, from how many terms the fit uses: (..., columns)."""
    rows, count = terms.shape[-2:]
    gram = (terms.swapaxes(-1, -2) @ terms).astype(float)
    ridge = _RIDGE * np.trace(gram, axis1=-1, axis2=-2)[..., None] / count + 1e-12
    inverse = np.linalg.inv(gram + ridge[..., None] * np.eye(count))
    pulls = terms.swapaxes(-1, -2) @ (columns / (np.linalg.norm(columns, axis=0) + 1e-9))
    weights = inverse.astype(np.float32) @ pulls
    left = 1 - np.einsum("...tc,...tc->...c", weights, pulls) - ridge * np.einsum("...tc,...tc->...c", weights, weights)
    used = count - ridge * np.trace(inverse, axis1=-1, axis2=-2)[..., None]
    return np.asarray(np.maximum(left, 0) / np.maximum(1 - _ALIKE * used / rows, 0.1) ** 2)
