"""`bagmill forget`."""

from typing import TYPE_CHECKING, Annotated

import typer

from bagmill.cli.options import ProjectOption, open_mill
from bagmill.cli.output import complain, count, say, say_some

if TYPE_CHECKING:
    from bagmill.commands.forget import Erasure


def forget(
    capture: Annotated[str, typer.Argument(help="Its ID or name.")],
    project: ProjectOption = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
) -> None:
    """Erase a capture, all that came from it, and the dataset versions that hold it."""

    def confirm(erasure: "Erasure") -> bool:
        say("This erases, for good:", "bold")
        lines = [
            f"the capture {name} ({capture_id})" + ", which holds the same take" * (capture_id in erasure.copies)
            for capture_id, name in reversed(erasure.captures.items())
        ]
        lines += [
            f"its {count(len(erasure.episodes), 'episode')}, its {count(erasure.labels, 'label record')}, "
            "and all derived from it"
        ]
        lines += [f"the dataset version {version}" for version in (*erasure.versions, *erasure.uploads)]
        lines += [f"its rows in the manifest of the removed version {version}" for version in erasure.removed]
        lines += [f"the history of {hub}, and with it every earlier version there" for hub in erasure.hubs]
        say_some(lines, most=1000)
        for entry in erasure.exclusions:
            say(f"The episode {entry.episode_id} repeats it in a bag that holds more, and is labelled exclude=true.")
        return yes or typer.confirm("Erase all this?", err=True)

    erased = open_mill(project).forget(capture, confirm)
    if erased is None:
        say("Nothing was erased.")
        raise typer.Exit(1)
    say("It is erased, and will not be ingested again. The next run publishes its datasets without it.")
    say("bagmill cannot reach:", "bold")
    say_some(erased.unreachable, most=1000)
    if erased.left:
        complain("These are still in their bucket or on the hub, and each run tries to erase them:")
        say_some([f"{url}: {why}" for url, why in erased.left.items()], complain, 1000)
        raise typer.Exit(1)
