"""The `bagmill` program."""

import gc
import os
import sys
from typing import Annotated

import typer

from bagmill.cli import asking, latency, running, starting, tending
from bagmill.cli.options import ProjectOption
from bagmill.converters import RELEASE
from bagmill.errors import BagmillError, ProjectError, if_disk_is_full

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

for command in (
    *(starting.demo, starting.init, starting.inspect),
    *(running.run, running.status, running.ui, running.view),
    *(asking.episodes, asking.captures, asking.lineage, asking.diff),
    latency.latency,
    *(tending.label, tending.verify, tending.gc, tending.forget),
):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"bagmill {RELEASE}")
        raise typer.Exit


@app.callback()
def _options(
    project: ProjectOption = None,
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Turn robot recordings into HDF5, LeRobot and RLDS training sets, with lineage."""
    if project:
        os.environ["BAGMILL_PROJECT"] = str(project)


def main() -> None:
    try:
        app(prog_name="bagmill")
    except (BagmillError, OSError) as error:
        from bagmill.cli.output import complain

        problem = f"{error.filename}: {error.strerror}." if isinstance(error, OSError) and error.filename else error
        complain(f"{problem}{if_disk_is_full(error)}")
        sys.exit(2 if isinstance(error, ProjectError) else 1)
    finally:
        gc.freeze()  # or Python would spend half a second on its way out, looking for cycles among Dagster's objects
