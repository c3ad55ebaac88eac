"""`bagmill init`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bagmill.cli.options import LayoutOption, MessagesOption
from bagmill.cli.output import count, note, say
from bagmill.errors import listed

if TYPE_CHECKING:
    from bagmill.draft.guess import Guess


def init(
    path: Annotated[str, typer.Argument(help="A capture, or a folder of them; also as s3://… or sftp://….")],
    project: Annotated[Path, typer.Option(metavar="DIR", help="Where to write bagmill.yaml.")] = Path(),
    messages: MessagesOption = None,
    layout: LayoutOption = None,
) -> None:
    """Draft a commented bagmill.yaml from some captures."""
    from bagmill.draft.project_file import write_draft
    from bagmill.overview.given_paths import place

    drafted = write_draft(place(path), project, messages or (), layout or ())
    say(f"Wrote {drafted.path}")
    for robot in drafted.robots:
        say(f"{robot.name}: {count(robot.captures, 'capture')}", "bold")
        _say_guess(robot.guess)
        say(f"  {'formats':<13} {', '.join(name + robot.sizes.get(name, '') for name in robot.formats)}")
    for text in drafted.notes:
        note(text, "yellow")
    if doubts := [doubt for robot in drafted.robots for doubt in robot.guess.doubts]:
        say(f"{' '.join(doubts)} The file has both choices, under `unsettled`. Keep one, then: bagmill run", "yellow")
    else:
        say("Next: bagmill run")


def _say_guess(guess: "Guess") -> None:
    """What was taken, with its evidence, and what was left out, with the reason."""
    say(f"  {'fps':<13} {guess.fps:g}, {guess.fps_comment}")
    for group, lines in (*guess.groups.items(), ("other", guess.others)):
        if not lines and group in ("action", "cameras"):
            say(f"  {group:<13} none")
        for place, (name, line) in enumerate(lines.items()):
            origin = (
                " ".join([*line.topics, line.settings.get("field", "")]).strip() if "topic" in line.settings else ""
            )
            origin = "the next state" if "next_state" in line.settings else origin
            say(f"  {'' if place else group:<13} {name}: {origin or line.settings}")
            if line.comment:
                say(f"  {'':<15} {line.comment}", "dim")
    by_reason: dict[str, list[str]] = {}
    for topic, reason in sorted(guess.left_out.items()):
        by_reason.setdefault(reason, []).append(topic)
    for place, (reason, topics) in enumerate(by_reason.items()):
        say(f"  {'' if place else 'left out':<13} {listed(topics, 30)}: {reason}")
