"""`bagmill demo`."""

import shlex
from pathlib import Path
from typing import Annotated, Literal

import typer

from bagmill.cli.episodes import episodes
from bagmill.cli.output import progress_bar, say
from bagmill.cli.run import run
from bagmill.errors import BagmillError


def demo(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")] = Path("demo"),
    tutorial: Annotated[
        Literal["one-arm", "fleet"] | None, typer.Option(help="Only write the recordings that this tutorial uses.")
    ] = None,
) -> None:
    """Make a project with simulated recordings, and run it."""
    from bagmill.demo.captures import CAPTURES
    from bagmill.demo.project import is_demo, make_project

    folder.mkdir(parents=True, exist_ok=True)
    if tutorial:
        _record_tutorial(tutorial, folder)
        return
    if not is_demo(folder):
        _check_empty(folder)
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


def _record_tutorial(tutorial: str, folder: Path) -> None:
    from bagmill.demo.captures import TUTORIALS
    from bagmill.demo.containers import write_capture

    _check_empty(folder)
    captures = [(capture, folder / place) for place, captures in TUTORIALS[tutorial].items() for capture in captures]
    with progress_bar("Recording", len(captures)) as advance:
        for capture, place in captures:
            write_capture(capture, place)
            advance(1)
    say(f"Wrote {len(captures)} simulated recordings into {folder}.")


def _check_empty(folder: Path) -> None:
    if any(folder.iterdir()):
        raise BagmillError(f"{folder} is not empty, and nothing in it is overwritten. Give a new folder.")
