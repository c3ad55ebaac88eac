"""NumPy to torch."""

from typing import Any

import numpy as np

from bagmill.errors import needing_extra


def on_device(values: Any, device: Any) -> Any:
    """Nested arrays as tensors of the same dtypes, or as they are without a device. Texts stay texts."""
    if device is None or isinstance(values, str) or getattr(values, "dtype", None) == np.dtype(object):
        return values
    if isinstance(values, dict):
        return {name: on_device(inner, device) for name, inner in values.items()}
    with needing_extra("torch", "`device`"):
        import torch
    return torch.as_tensor(np.asarray(values), device=device)
