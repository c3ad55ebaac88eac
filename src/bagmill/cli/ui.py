"""`bagmill ui`."""

from typing import Annotated

import typer

from bagmill.cli.memory import free_memory_at_once
from bagmill.cli.options import ProjectOption, open_mill
from bagmill.cli.output import say


def ui(project: ProjectOption = None, port: Annotated[int, typer.Option(min=1, max=65535)] = 3000) -> None:
    """Start Dagster's web UI on loopback. While it runs, new captures are ingested."""

    free_memory_at_once()
    settings = open_mill(project).settings()
    from bagmill.pipelines.launch import serve

    serve(settings, port, lambda: say(f"Starting Dagster at http://127.0.0.1:{port} (Ctrl-C stops it)", "bold"))
