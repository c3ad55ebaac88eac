"""The `bagmill` program."""

import os
import sys
from gc import freeze, set_threshold
from typing import Annotated

import typer

from bagmill.cli.captures import captures
from bagmill.cli.demo import demo
from bagmill.cli.diff import diff
from bagmill.cli.episodes import episodes
from bagmill.cli.forget import forget
from bagmill.cli.gc import gc
from bagmill.cli.init import init
from bagmill.cli.inspect import inspect
from bagmill.cli.label import label
from bagmill.cli.latency import latency
from bagmill.cli.lineage import lineage
from bagmill.cli.options import ProjectOption
from bagmill.cli.output import complain
from bagmill.cli.run import run
from bagmill.cli.schema import schema
from bagmill.cli.status import status
from bagmill.cli.ui import ui
from bagmill.cli.verify import verify
from bagmill.cli.view import view
from bagmill.converters import RELEASE
from bagmill.errors import BagmillError, ProjectError, if_disk_is_full

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

for command in (
    *(demo, init, inspect, schema),
    *(run, status, ui, view),
    *(episodes, captures, lineage, diff, latency),
    *(label, verify, gc, forget),
):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"bagmill {RELEASE}")
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    project: ProjectOption = None,
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Turn robot recordings into HDF5, LeRobot and RLDS training sets, with lineage."""
    if context.invoked_subcommand != "view":  # which serves for days
        set_threshold(50_000, 20, 100)  # or a fifth of the time to import would go to looking for cycles
    if project:
        os.environ["BAGMILL_PROJECT"] = str(project)


def main() -> None:
    try:
        app(prog_name="bagmill")
    except (BagmillError, OSError) as error:
        problem = f"{error.filename}: {error.strerror}." if isinstance(error, OSError) and error.filename else error
        complain(f"{problem}{if_disk_is_full(error)}")
        sys.exit(2 if isinstance(error, ProjectError) else 1)
    finally:
        freeze()  # or Python would spend half a second on its way out, looking for cycles among Dagster's objects
