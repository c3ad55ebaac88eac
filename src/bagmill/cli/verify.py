"""`bagmill verify`."""

import typer

from bagmill.cli.options import JsonOption, ProjectOption, open_mill
from bagmill.cli.output import count, print_json, say


def verify(project: ProjectOption = None, json: JsonOption = False) -> None:
    """Check the store against its hashes. Exits with 1 on damage."""
    from rich.filesize import decimal

    verified = open_mill(project).verify()
    if json:
        print_json(verified)
    else:
        for fault in verified.faults:
            say(f"{fault.path} {fault.problem}. {fault.remedy}", "red")
        say(
            f"Checked {count(verified.files, 'file')}, {decimal(verified.bytes)}: "
            f"{count(len(verified.faults), 'fault') if verified.faults else 'all is well'}."
        )
    if verified.faults:
        raise typer.Exit(1)
