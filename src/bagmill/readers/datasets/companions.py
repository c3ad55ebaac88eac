"""Finds, by their names alone, the files that a layout keeps beside a tree of arrays: videos, pictures and JSON."""

import posixpath
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import takewhile

from bagmill.project.layout import Layout
from bagmill.project.templates import Variables, fixed_start, matched, variables_in
from bagmill.readers.names import stem


def fits_name(layout: Layout, path: str) -> bool:
    """A JSON file may be anything, so only a description that names it can take it."""
    name = posixpath.basename(path)
    if not layout.file:
        return not name.lower().endswith(".json")
    return any(matched(template, name) is not None for template in layout.file)


def variables_of(layout: Layout, path: str) -> dict[str, str]:
    """What a tree's absolute path says, by the first of the layout's `path` templates that fits its end."""
    folders = path.split("/")
    values = (matched(template, "/".join(folders[-1 - template.count("/") :])) for template in layout.path)
    return {"stem": stem(folders[-1])} | next(filter(None, values), {})


def files_like(
    template: str, tree: str, variables: Variables, names: Sequence[str]
) -> Iterator[tuple[str, dict[str, str]]]:
    """The `names`, which are sorted, that fit a template, each with its variables.

    The template begins in the folder of the file `tree`, or within a Zarr folder, which is given with its last slash.
    """
    folder = tree[: tree.rfind("/") + 1]
    while template.startswith("../"):
        if not folder:
            return
        folder, template = folder[: folder.rfind("/", 0, -1) + 1], template[3:]
    start = folder + fixed_start(template, variables)
    following = (names[place] for place in range(bisect_left(names, start), len(names)))
    for name in takewhile(lambda name: name.startswith(start), following):
        if (values := matched(template, name[len(folder) :], variables)) is not None:
            yield name, values


def companions(tree: str, path: str, layouts: Sequence[Layout], names: Sequence[str]) -> list[str]:
    """The files that go with a tree in any layout that it may have. Only its content tells which that is."""
    files = set[str]()
    for layout in (layout for layout in layouts if (layout.beside or layout.cameras) and fits_name(layout, path)):
        variables = variables_of(layout, path)
        for template in (*layout.beside.values(), *layout.cameras.values()):
            if is_usable(template, layout, variables):
                files.update(name for name, _ in files_like(template, tree, variables, names))
    return sorted(files - {tree})


def is_usable(template: str, layout: Layout, variables: Variables) -> bool:
    """A template that needs a variable of a path that did not fit would take every episode's files."""
    return all(variables_in(template) & variables_in(path) <= variables.keys() for path in layout.path)
