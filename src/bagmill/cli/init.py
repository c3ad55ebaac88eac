"""`bagmill init`."""

from pathlib import Path
from typing import Annotated

import typer

from bagmill.cli.options import MessagesOption
from bagmill.cli.output import count, note, say


def init(
    path: Annotated[str, typer.Argument(help="A capture, or a folder of them; also as s3://… or sftp://….")],
    project: Annotated[Path, typer.Option(metavar="DIR", help="Where to write bagmill.yaml.")] = Path(),
    messages: MessagesOption = None,
) -> None:
    """Draft a commented bagmill.yaml from some captures."""
    from bagmill.draft.given_paths import place
    from bagmill.draft.project_file import write_draft

    drafted = write_draft(place(path), project, messages or ())
    for text in drafted.notes:
        note(text, "yellow")
    say(f"Wrote {drafted.path}")
    for robot in drafted.robots:
        say(f"{robot.name}: {count(robot.captures, 'capture')}, at {robot.guess.fps:g} fps", "bold")
        for group, signals in robot.guess.groups.items():
            parts = ", ".join(f"{name} ({line.settings.get('topic', '/tf')})" for name, line in signals.items())
            if parts or group in ("action", "cameras"):
                say(f"  {group:<13} {parts or 'none'}")
        say(f"  {'formats':<13} {', '.join(robot.formats)}")
    say("Its comments say what was guessed and left out. Next: bagmill run")
