"""Keeps out the episodes with an annotation whose name a format uses for something else."""

from collections.abc import Callable, Iterator

from bagmill.formats.selection import Member, Selection


def with_clashing_annotations(
    selection: Selection, title: str, is_taken: Callable[[str], bool]
) -> Iterator[tuple[Member, str]]:
    taken = {annotation for annotation in selection.schema.annotations if is_taken(annotation.name)}
    for member in selection.members if taken else ():
        if clash := next((annotation for annotation in member.annotations if annotation in taken), None):
            yield (
                member,
                f"it has an annotation named {clash.name!r}, but {title} uses that name for a column of its own. "
                "Give the annotation another name, in the profile or in the span's label.",
            )
