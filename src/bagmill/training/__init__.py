"""Published sets as training data. It needs no project, and imports only NumPy, h5py, pyarrow, av and Pillow."""

from bagmill.training.dataset import StepDataset
from bagmill.training.errors import TrainingError

__all__ = ["StepDataset", "TrainingError"]
