"""`bagmill episodes`."""

from typing import Annotated

import typer

from bagmill.cli.catalog_rows import CsvOption, LimitOption, print_rows
from bagmill.cli.options import JsonOption, ProjectOption, WhereOption, open_mill
from bagmill.cli.output import count, note, say_some


def episodes(
    project: ProjectOption = None,
    task: Annotated[str | None, typer.Option(help="Only this task.")] = None,
    success: Annotated[bool | None, typer.Option("--success/--no-success", help="Unknown success is neither.")] = None,
    robot: Annotated[str | None, typer.Option(help="Only this robot.")] = None,
    where: WhereOption = None,
    json: JsonOption = False,
    csv: CsvOption = False,
    limit: LimitOption = None,
) -> None:
    """List the catalog's episodes."""
    import polars as pl

    from bagmill.catalog.query import collect, undecided

    mill = open_mill(project)
    rows = mill.scan_episodes(where, task=task, success=success, robot=robot)
    excluded = pl.when(pl.col("labels").str.json_path_match("$.exclude") == "true").then(pl.lit("excluded"))
    state = pl.when(pl.col("status") != "ok").then("status").when("partial").then(pl.lit("partial"))
    shown = [
        pl.col("episode_id"),
        pl.concat_str("robot", "capture_name", separator="/").alias("capture"),
        pl.col("task", "success", "steps"),
        pl.col("calibration_id").alias("calibration"),
        pl.concat_list(excluded, state, "flags").list.join(" ").alias("note"),
    ]
    print_rows(rows, shown, "episode", where, limit, json=json, csv=csv)
    if where:
        others = undecided(mill.scan_episodes(task=task, success=success, robot=robot), where)
        named = pl.format("{}/{} ({}): {}.", "robot", "capture_name", "episode_id", "_why")
        if lines := collect(others.select(named), where).to_series().to_list():
            note(f"{count(len(lines), 'episode')} could not be judged:", "yellow")
            say_some(lines, note, 5)
