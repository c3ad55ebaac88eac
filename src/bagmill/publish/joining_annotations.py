"""Joins the annotations of a dataset's episodes: it has all of them, each of one kind."""

from collections import defaultdict
from collections.abc import Callable, Mapping

from bagmill.errors import DatasetError
from bagmill.model.annotations import INSTRUCTION, Annotation

Annotations = tuple[Annotation, ...]

_KINDS = {"text": "text", "flag": "true or false", "number": "numbers"}


def check_annotations(annotations: Annotations) -> None:
    """Raise DatasetError for an annotation that no format can hold."""
    for annotation in annotations:
        if "/" in annotation.name or not annotation.name.strip(".") or not annotation.name.isprintable():
            raise DatasetError(
                f"it has an annotation named {annotation.name!r}, which no format takes as a column's name. "
                "Give it a name of letters, digits and `_`."
            )
        if annotation.name == INSTRUCTION and annotation.kind != "text":
            raise DatasetError(
                f"its annotation `{INSTRUCTION}` holds {_KINDS[annotation.kind]}, but a step's task must be text. "
                "Give the annotation another name."
            )


def join_annotations(
    groups: Mapping[Annotations, list[int]], ranked: Callable[[Mapping[Annotation, list[int]]], list[Annotation]]
) -> tuple[Annotations, dict[int, str]]:
    """The dataset's annotations, and by row why an episode stays out. `groups` has the rows by their own annotations.

    Where one name has several kinds, the first that `ranked` gives is the dataset's.
    """
    rows_of, kinds = defaultdict[Annotation, list[int]](list), dict[str, Annotation]()
    for annotations, rows in groups.items():
        for annotation in annotations:
            rows_of[annotation] += rows
    if len({annotation.name for annotation in rows_of}) == len(rows_of):
        return tuple(sorted(rows_of)), {}
    for annotation in ranked(rows_of):
        kinds.setdefault(annotation.name, annotation)
    joined, reasons = set[Annotation](), dict[int, str]()
    for annotations, rows in groups.items():
        if odd := next((annotation for annotation in annotations if kinds[annotation.name] != annotation), None):
            reason = (
                f"its annotation {odd.name!r} holds {_KINDS[odd.kind]}, but that of the other episodes holds "
                f"{_KINDS[kinds[odd.name].kind]}. Give it values of that kind, or another name."
            )
            reasons |= dict.fromkeys(rows, reason)
        else:
            joined.update(annotations)
    return tuple(sorted(joined)), reasons
