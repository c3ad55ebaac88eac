"""`bagmill view`."""

from typing import Annotated

import typer

from bagmill.cli.options import ProjectOption, open_mill
from bagmill.cli.output import say


def view(
    project: ProjectOption = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 3001,
) -> None:
    """Browse, play and label the episodes, in a web page on loopback."""
    from bagmill.viewer.server import serve

    serve(open_mill(project).settings(), port, lambda url: say(f"The viewer is at {url} (Ctrl-C stops it)", "bold"))
