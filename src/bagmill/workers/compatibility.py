"""Whether a worker on another machine would make what this one would."""

import os
import sys
from functools import cache
from importlib import metadata

import av

from bagmill.converters import RELEASE, VERSIONS
from bagmill.workers.task_process import run_pickled

Versions = dict[str, str]


class UnfitWorkerError(OSError):
    """It was restarted with other software, at the address of one that was fit."""


@cache
def _libraries() -> Versions:
    packages = ("av", "pillow", "isal", "h5py", "pyarrow", "numpy", "rosbags")
    return {
        "Python": f"{sys.version_info.major}.{sys.version_info.minor}",
        **{name: metadata.version(name) for name in packages},
        "libavcodec": ".".join(map(str, av.library_versions["libavcodec"])),
    }


def own_versions() -> Versions:
    return {
        "bagmill": RELEASE,
        **{f"the {name} converter": str(each) for name, each in VERSIONS.items()},
    } | _libraries()


def unfitness(wanted: Versions, scratch: str) -> str | None:
    """Called on the worker. `scratch` is a folder that the run has just made in the store."""
    own = own_versions()
    if others := [f"{name} {own.get(name)}, not {each}" for name, each in wanted.items() if own.get(name) != each]:
        return f"it has {'; '.join(others)}. Install the same versions on it"
    if not os.access(scratch, os.W_OK):
        return f"it cannot write to {scratch}. Mount the store on it at the same path, for the same user"
    return None


def run_if_fit(wanted: Versions, pickled_task: bytes) -> object:
    if own_versions() != wanted:
        raise UnfitWorkerError("its worker was restarted with other versions of the software")
    return run_pickled(pickled_task)
