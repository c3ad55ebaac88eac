"""`bagmill demo`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from bagmill.cli.episodes import episodes
from bagmill.cli.output import progress_bar, say
from bagmill.cli.run import run
from bagmill.errors import BagmillError


def demo(folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")] = Path("demo")) -> None:
    """Make a project with simulated recordings, and run it."""
    from bagmill.demo.captures import CAPTURES
    from bagmill.demo.project import is_demo, make_project

    folder.mkdir(parents=True, exist_ok=True)
    if not is_demo(folder):
        if any(folder.iterdir()):
            raise BagmillError(f"{folder} is not empty, and nothing in it is overwritten. Give a new folder.")
        with progress_bar("Recording", len(CAPTURES)) as advance:
            make_project(folder, lambda *_: advance(1))
    run(folder)
    say()
    episodes(folder)
    say("\nTry next:", "bold")
    for command, why in (
        (f"cd {shlex.quote(str(folder))}", ""),
        ("bagmill view", "play and label the episodes, in a browser"),
        ("bagmill episodes --task pick --success", "filter the catalog"),
        ("bagmill lineage cal-02", "see what a calibration went into"),
        ("bagmill inspect captures/arm-1/pick-005.mcap", "find the camera's dropout"),
        ("bagmill status", "after editing calibrations/cal-02.yaml"),
        ("bagmill ui", "the asset graph, in a browser"),
    ):
        say(f"  {command:<48}{'# ' + why if why else ''}".rstrip())
