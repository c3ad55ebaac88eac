"""`bagmill gc`."""

from typing import Annotated

import typer

from bagmill.cli.options import ProjectOption, open_mill
from bagmill.cli.output import count, say, say_some


def gc(
    project: ProjectOption = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
) -> None:
    """Free derived data that nothing needs, and the versions that a dataset's `keep` gives up."""
    from rich.filesize import decimal

    garbage = open_mill(project).gc(dry_run=dry_run)
    what = f"{count(len(garbage.results), 'derived result')} and {count(len(garbage.versions), 'dataset version')}"
    say(f"{'Would free' if dry_run else 'Freed'} {decimal(garbage.bytes)}: {what}.")
    say_some([*map(str, garbage.versions), *garbage.notes], most=100)
