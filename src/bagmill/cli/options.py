"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bagmill.cli.output import note, progress_bar

if TYPE_CHECKING:
    from bagmill.api import Mill

ProjectOption = Annotated[
    Path | None,
    typer.Option("--project", metavar="DIR", help="The project's folder [default: BAGMILL_PROJECT, or here]."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
WhereOption = Annotated[str | None, typer.Option(metavar="SQL", help="A condition on the catalog's columns.")]
MessagesOption = Annotated[
    list[Path] | None,
    typer.Option(metavar="DIR", help="A folder of .msg files, for types that a capture does not define."),
]
LayoutOption = Annotated[
    list[Path] | None, typer.Option(metavar="FILE", help="A description of how your own script lays out episodes.")
]


def open_mill(project: Path | None) -> "Mill":
    from bagmill.api import Mill

    return Mill(project, progress_bar, lambda: note("Waiting for another run to release the store."))
