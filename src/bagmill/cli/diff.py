"""`bagmill diff`."""

import re
from typing import Annotated

import typer

from bagmill.cli.options import JsonOption, ProjectOption, open_mill
from bagmill.cli.output import count, print_json, say, say_some
from bagmill.errors import BagmillError

_MOST_REASONS = 30


def diff(
    versions: Annotated[
        list[str], typer.Argument(metavar="DATASET [OLD NEW]", help="pick, or pick v1 v3, or pick/v1 pick/v3.")
    ],
    project: ProjectOption = None,
    json: JsonOption = False,
) -> None:
    """Say what changed between two versions of a dataset, and why. By default, the last two."""

    first, *rest = versions
    if rest and all(re.fullmatch(r"v?\d+|latest", word) for word in rest):
        name = first.partition("/")[0]
        versions = [*([first] if first != name else []), *(f"{name}/{word}" for word in rest)]
        versions += [name] if len(versions) == 1 else []
    if len(versions) > 2:
        raise BagmillError("Give at most two versions, as in: bagmill diff pick v1 v3")
    difference = open_mill(project).diff(*versions)
    if json:
        print_json(difference)
        return
    say(
        f"{difference.old} → {difference.new}: {len(difference.added):,} added, {len(difference.removed):,} removed, "
        f"{len(difference.changed):,} changed, {difference.unchanged:,} unchanged",
        "bold",
    )
    if difference.settings:
        say("Settings:", "bold")
        say_some(difference.settings, most=30)
    for kind in ("added", "removed", "changed"):
        groups = list(difference.by_reason(kind).items())
        for why, changes in groups[:_MOST_REASONS]:
            say(f"{count(len(changes), 'episode')} {kind}: {why}", "bold")
            say_some([f"{change.episode_id}  {change.capture}" for change in changes])
        if others := sum(len(changes) for _, changes in groups[_MOST_REASONS:]):
            say(f"{count(others, 'episode')} {kind} for other reasons (`--json` lists all).", "bold")
