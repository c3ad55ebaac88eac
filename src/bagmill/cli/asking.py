"""episodes, captures, lineage and diff."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bagmill.cli.options import JsonOption, ProjectOption, WhereOption, open_mill
from bagmill.errors import BagmillError, ProjectError

if TYPE_CHECKING:
    import polars as pl

CsvOption = Annotated[bool, typer.Option("--csv", help="Print CSV, which `bagmill label --csv` takes back.")]
LimitOption = Annotated[
    int | None, typer.Option(min=0, help="The most rows to print [default: 100 in a table, else all].")
]

_TABLE_ROWS = 100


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
    from bagmill.cli import output

    mill = open_mill(project)
    rows = mill.scan_episodes(where, task=task, success=success, robot=robot)
    excluded = pl.when(pl.col("labels").str.json_path_match("$.exclude") == "true").then(pl.lit("excluded"))
    note = pl.when(pl.col("status") != "ok").then("status").when("partial").then(pl.lit("partial"))
    shown = [
        pl.col("episode_id"),
        pl.concat_str("robot", "capture_name", separator="/").alias("capture"),
        pl.col("task", "success", "steps"),
        pl.col("calibration_id").alias("calibration"),
        pl.concat_list(excluded, note, "flags").list.join(" ").alias("note"),
    ]
    _print_rows(rows, shown, "episode", where, limit, json=json, csv=csv)
    if where:
        others = undecided(mill.scan_episodes(task=task, success=success, robot=robot), where)
        named = pl.format("{}/{} ({}): {}.", "robot", "capture_name", "episode_id", "_why")
        if lines := collect(others.select(named), where).to_series().to_list():
            output.note(f"{output.count(len(lines), 'episode')} could not be judged:", "yellow")
            output.say_some(lines, output.note, 5)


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
    _print_rows(rows, shown, "capture", where, limit, json=json, csv=csv)


def _print_rows(
    rows: "pl.LazyFrame",
    shown: "list[pl.Expr]",
    noun: str,
    where: str | None,
    limit: int | None,
    *,
    json: bool,
    csv: bool,
) -> None:
    import polars as pl

    from bagmill.catalog.query import collect, plain_rows
    from bagmill.cli.output import count, note, print_json, print_table

    if json or csv:
        table = collect(rows if limit is None else rows.head(limit), where)
        if json:
            print_json(plain_rows(table))
            return
        from bagmill.catalog.schema import EPISODE_COLUMNS
        from bagmill.catalog.spreadsheets import MARKS_COLUMN, with_marks, write_csv
        from bagmill.model.labels import STANDARD_LABELS

        # The mark tells Excel that the file is UTF-8.
        sys.stdout.reconfigure(encoding="utf-8-sig", newline="")  # type: ignore[union-attr]
        columns = [name for name in table.columns if name not in ("sources", "labels", "calibration")]
        lines = (row for part in table.iter_slices() for row in plain_rows(part))
        if noun == "episode":
            labels = [name for name in columns if name in STANDARD_LABELS or name not in EPISODE_COLUMNS]
            lines, columns = (with_marks(row, labels) for row in lines), [*columns, MARKS_COLUMN]
        write_csv(lines, columns, sys.stdout)
        return
    table = collect(rows.head(_TABLE_ROWS if limit is None else limit).select(shown), where)
    total = collect(rows.select(pl.len()), where).item()
    print_table(table.columns, table.iter_rows())
    note(
        count(total, noun)
        + (f"; the first {len(table):,} are shown (--limit, --json or --csv gives more)" if total > len(table) else "")
    )


def lineage(
    of: Annotated[
        str,
        typer.Argument(
            metavar="ID", help="A dataset (pick, pick/v2, or any copy's path), episode, capture or calibration."
        ),
    ],
    project: ProjectOption = None,
    json: JsonOption = False,
) -> None:
    """Say what made something, and what it went into."""
    from bagmill.cli.lineage_text import print_lineage
    from bagmill.cli.output import print_json
    from bagmill.commands.lineage import trace_copy

    try:
        found = open_mill(project).lineage(of)
    except ProjectError:
        if (copy := trace_copy(Path(of))) is None:
            raise
        found = copy
    (print_json if json else print_lineage)(found)


def diff(
    versions: Annotated[
        list[str], typer.Argument(metavar="DATASET [OLD NEW]", help="pick, or pick v1 v3, or pick/v1 pick/v3.")
    ],
    project: ProjectOption = None,
    json: JsonOption = False,
) -> None:
    """Say what changed between two versions of a dataset, and why. By default, the last two."""
    import re

    from bagmill.cli.output import count, print_json, say, say_some

    first, *rest = versions
    if rest and all(re.fullmatch(r"v?\d+|latest", each) for each in rest):
        name = first.partition("/")[0]
        versions = [*([first] if first != name else []), *(f"{name}/{each}" for each in rest)]
        versions += [name] if len(versions) == 1 else []
    if len(versions) > 2:
        raise BagmillError("Give at most two versions, as in: bagmill diff pick v1 v3")
    found = open_mill(project).diff(*versions)
    if json:
        print_json(found)
        return
    say(
        f"{found.old} → {found.new}: {len(found.added):,} added, {len(found.removed):,} removed, "
        f"{len(found.changed):,} changed, {found.unchanged:,} unchanged",
        "bold",
    )
    if found.settings:
        say("Settings:", "bold")
        say_some(found.settings, most=30)
    for kind in ("added", "removed", "changed"):
        for why, number in found.reasons(kind).most_common(30):
            say(f"{count(number, 'episode')} {kind}: {why}", "bold")
            say_some([f"{each.episode_id}  {each.capture}" for each in getattr(found, kind) if why in each.why])
