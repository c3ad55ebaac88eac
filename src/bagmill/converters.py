"""The version of each converter. Bump one whenever its output changes: it is part of every key that it makes.

Each check has a version of its own, in `quality/checks`. `quality` is the version of what the checks share.
"""

RELEASE = "0.1.0"

VERSIONS = {
    "read": 2,
    "align": 2,
    "quality": 2,
    "thumbnails": 1,
    "video": 2,
    "hdf5": 2,
    "lerobot": 2,
    "rlds": 2,
}


def code_version(*converters: str) -> str:
    """A readable name for these converters' versions, such as `read1.align1`."""
    return ".".join(f"{name}{VERSIONS[name]}" for name in converters)
