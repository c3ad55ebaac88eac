"""What a simulator needs, besides the states, to replay an episode. Only HDF5 files hold it."""

from importlib import import_module
from typing import Any

from bagmill.readers.datasets.contents import translated
from bagmill.readers.datasets.episode_ref import ReaderInput, described, holds_arrays


def simulator_of(paths: ReaderInput) -> dict[str, Any]:
    """Under the names that robomimic and ManiSkill give it, such as `env_args`, `model_file` and `reset_kwargs`."""
    if not holds_arrays(paths) or (files := described(paths)).ref.layout != "hdf5":
        return {}
    with translated(files.paths[0].name):
        return dict(import_module("bagmill.readers.datasets.hdf5").read_simulator(files.folder, files.ref))
