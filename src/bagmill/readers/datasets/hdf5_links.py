"""Walks an HDF5 file without ever leaving it."""

import posixpath
from collections.abc import Iterator
from typing import Any

import h5py

from bagmill.errors import CaptureError
from bagmill.readers.limits import MAX_DEPTH


def member(group: Any, path: str, depth: int = 0) -> Any:
    """The group or dataset at a path, or None. Links are followed here, since the library would follow any."""
    if depth > MAX_DEPTH:
        raise CaptureError(f"its links to {path!r:.100} go round in a circle. Remove them.")
    node = group.file["/"] if path.startswith("/") else group
    for name in (part for part in path.split("/") if part not in ("", ".")):
        link = node.get(name, getlink=True) if isinstance(node, h5py.Group) else None
        if link is None:
            return None
        if isinstance(link, h5py.SoftLink):
            node = member(node, link.path, depth + 1)
        elif isinstance(link, h5py.HardLink):
            node = node[name]
        else:
            raise _outside(posixpath.join(node.name, name))
    if isinstance(node, h5py.Dataset):
        _check_storage(node, depth)
    return node


def datasets(group: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    if prefix.count("/") > MAX_DEPTH:
        raise CaptureError(f"its groups nest deeper than the limit of {MAX_DEPTH} levels. Remove any circular link.")
    for name in group:
        node = member(group, name)
        if isinstance(node, h5py.Group):
            yield from datasets(node, f"{prefix}{name}/")
        elif isinstance(node, h5py.Dataset):
            yield prefix + name, node


def _check_storage(dataset: Any, depth: int) -> None:
    plan = dataset.id.get_create_plist()
    if plan.get_external_count():
        raise _outside(dataset.name)
    for number in range(plan.get_virtual_count() if plan.get_layout() == h5py.h5d.VIRTUAL else 0):
        target = plan.get_virtual_dsetname(number)
        if plan.get_virtual_filename(number) != "." or "%" in target:
            raise _outside(dataset.name)
        member(dataset.file, target, depth + 1)


def _outside(name: str) -> CaptureError:
    return CaptureError(
        f"its {name!r:.100} is a link to another file, which bagmill never follows. "
        "Make a copy that holds the data itself, with `h5copy -f ext` or `h5repack`."
    )
