"""`bagmill captures`."""

from typing import Annotated

import typer

from bagmill.cli.catalog_rows import CsvOption, LimitOption, print_rows
from bagmill.cli.options import JsonOption, ProjectOption, WhereOption, open_mill


def captures(
    project: ProjectOption = None,
    status: Annotated[str | None, typer.Option(help="Only these: ok, failed, waiting, superseded...")] = None,
    robot: Annotated[str | None, typer.Option(help="Only this robot.")] = None,
    where: WhereOption = None,
    json: JsonOption = False,
    csv: CsvOption = False,
    limit: LimitOption = None,
) -> None:
    """List every capture, with the reason where it was not converted."""
    import polars as pl

    rows = open_mill(project).captures(where, status=status, robot=robot).lazy()
    shown = [pl.col("capture_id", "robot", "capture_name", "status", "episodes", "reason")]
    print_rows(rows, shown, "capture", where, limit, json=json, csv=csv)
