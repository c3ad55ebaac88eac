"""Whether a worker on another machine would make what this one would."""

import os
import sys
from functools import cache
from importlib import metadata

import av

from bagmill.converters import RELEASE, VERSIONS
from bagmill.quality.registry import built_in_versions
from bagmill.workers.task_process import run_pickled

Versions = dict[str, str]


class IncompatibleWorkerError(OSError):
    """A worker was restarted with other software, at the address of one that was compatible."""


@cache
def _libraries() -> Versions:
    packages = ("av", "pillow", "isal", "h5py", "pyarrow", "numpy", "rosbags")
    return {
        "Python": f"{sys.version_info.major}.{sys.version_info.minor}",
        **{name: metadata.version(name) for name in packages},
        "libavcodec": ".".join(map(str, av.library_versions["libavcodec"])),
    }


def installed_versions() -> Versions:
    return {
        "bagmill": RELEASE,
        **{f"the {name} converter": str(version) for name, version in (VERSIONS | built_in_versions()).items()},
    } | _libraries()


def incompatibility(wanted: Versions, scratch: str) -> str | None:
    """Why this worker cannot be used, or None. `scratch` is a folder that the run has just made in the store."""
    installed = installed_versions()
    if others := [
        f"{name} {installed.get(name)}, not {version}"
        for name, version in wanted.items()
        if installed.get(name) != version
    ]:
        return f"it has {'; '.join(others)}. Install the same versions on it"
    if not os.access(scratch, os.W_OK):
        return f"it cannot write to {scratch}. Mount the store on it at the same path, for the same user"
    return None


def run_if_compatible(wanted: Versions, pickled_task: bytes) -> object:
    if installed_versions() != wanted:
        raise IncompatibleWorkerError("its worker was restarted with other versions of the software")
    return run_pickled(pickled_task)
