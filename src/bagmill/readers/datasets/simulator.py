"""What a simulator needs, besides the states, to replay an episode. Only HDF5 files hold it."""

from typing import Any

from bagmill.readers.datasets.contents import translated
from bagmill.readers.datasets.episode_ref import ReaderInput, described, holds_arrays
from bagmill.readers.datasets.registry import reader_of


def simulator_of(paths: ReaderInput) -> dict[str, Any]:
    """The simulator's settings, under robomimic's and ManiSkill's names, such as `env_args` and `reset_kwargs`."""
    if not holds_arrays(paths):
        return {}
    files = described(paths)
    with translated(files.paths[0].name):
        return reader_of(files.ref.layout, files.plugin).read_simulator(files.folder, files.ref)
