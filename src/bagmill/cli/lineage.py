"""`bagmill lineage`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from bagmill.cli.options import JsonOption, ProjectOption, open_mill
from bagmill.cli.output import count, print_json, print_table, say, say_some
from bagmill.errors import ProjectError

_MOST_ROWS = 30
_NOT_FACTS = ("kind", "episodes", "captures", "datasets", "sources", "libraries", "findings", "checks", "span_labels")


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
    from bagmill.commands.lineage import trace_copy

    try:
        traced = open_mill(project).lineage(of)
    except ProjectError:
        if (copy := trace_copy(Path(of))) is None:
            raise
        traced = copy
    (print_json if json else print_lineage)(traced)


def print_lineage(lineage: dict[str, Any]) -> None:
    from bagmill.commands.span_changes import span_text
    from bagmill.model.labels import as_text

    kind = lineage["kind"]
    name = lineage["dataset"] if kind == "dataset" else lineage[f"{kind}_id"] or lineage["capture_name"]
    say(f"{kind.capitalize()} {name}{'/v' + str(lineage['version']) if 'version' in lineage else ''}", "bold")
    for key, value in lineage.items():
        if key not in _NOT_FACTS and (value not in (None, [], {}) or key == "calibration_id"):
            say(f"  {key:<20} {', '.join(value) if isinstance(value, list) else as_text(value) or 'none'}")
    if spans := lineage.get("span_labels"):
        say("\nSpans, in seconds from its first step", "bold")
        say_some([span_text(span) for span in spans], most=_MOST_ROWS)
    if findings := lineage.get("findings"):
        say("\nFindings", "bold")
        for finding in findings:
            signal = f"{finding['source']}, " if finding["source"] else ""
            when = f"{finding['start_s']:.2f} to {finding['end_s']:.2f} s"
            say(f"  {finding['flag']:<20} {signal}{when}: {finding['detail']}")
    if checks := lineage.get("checks"):
        say("\nChecks", "bold")
        for check in checks:
            say(f"  {check['check']:<20} {'passed' if check['passed'] else check['detail']}")
    if signals := lineage.get("sources"):
        say("\nTiming", "bold")
        columns = ["source", "clock", "rate_hz", "lag_s", "offset_s", "drift_ppm", "latency_s", "dropped"]
        print_table(["signal", *columns[1:]], ([signal[column] for column in columns] for signal in signals))
    if "episodes" in lineage:
        rows = lineage["episodes"]
        say(f"\n{'Made from' if kind == 'dataset' else 'Went into'} {count(len(rows), 'episode')}", "bold")
        wanted = (
            "episode_id",
            "robot",
            "capture_name",
            "calibration_id",
            "converter_version",
            "status",
            "steps",
            "reason",
        )
        if columns := [column for column in wanted if rows and column in rows[0]]:
            print_table(columns, ([row[column] for column in columns] for row in rows[:_MOST_ROWS]))
        if len(rows) > _MOST_ROWS:
            say(f"and {len(rows) - _MOST_ROWS:,} more; --json gives all")
    if "datasets" in lineage:
        say(f"\nPublished in {count(len(lineage['datasets']), 'dataset version')}", "bold")
        say_some([_published(version) for version in reversed(lineage["datasets"])], most=_MOST_ROWS)


def _published(version: dict[str, Any]) -> str:
    indices = version["indices"]
    which = f"episode {indices[0]}" if len(indices) == 1 else count(len(indices), "episode")
    if len(indices) == 1 and "on_side" in version:
        [(split, index)] = version["on_side"]
        which += f", number {index} of the {split} side"
    made_by = ", ".join([*version["calibrations"], *version["converter_versions"]])
    removed = "" if version["path"] else ", removed by gc"
    return f"{version['dataset']}/v{version['version']}: {which} ({made_by}){removed}"
