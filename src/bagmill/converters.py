"""The version of each converter. Bump one whenever its output changes: it is part of every key that it makes."""

RELEASE = "0.1.0"

VERSIONS = {
    "read": 2,
    "align": 2,
    "quality": 2,
    "video": 1,
    "hdf5": 1,
    "lerobot": 1,
    "rlds": 1,
}


def code_version(*converters: str) -> str:
    """A readable name for these converters' versions, such as `read1.align1`."""
    return ".".join(f"{name}{VERSIONS[name]}" for name in converters)
