"""Lineage, for a person to read."""

from typing import Any

from bagmill.cli.output import count, print_table, say, say_some
from bagmill.model.labels import as_text

_MOST_ROWS = 30
_NOT_FACTS = ("kind", "episodes", "captures", "datasets", "sources", "libraries", "findings", "checks")


def print_lineage(lineage: dict[str, Any]) -> None:
    kind = lineage["kind"]
    name = lineage["dataset"] if kind == "dataset" else lineage[f"{kind}_id"] or lineage["capture_name"]
    say(f"{kind.capitalize()} {name}{'/v' + str(lineage['version']) if 'version' in lineage else ''}", "bold")
    for key, value in lineage.items():
        if key not in _NOT_FACTS and (value not in (None, [], {}) or key == "calibration_id"):
            say(f"  {key:<20} {', '.join(value) if isinstance(value, list) else as_text(value) or 'none'}")
    if findings := lineage.get("findings"):
        say("\nFindings", "bold")
        for each in findings:
            source = f"{each['source']}, " if each["source"] else ""
            say(f"  {each['flag']:<20} {source}{each['start_s']:.2f} to {each['end_s']:.2f} s: {each['detail']}")
    if checks := lineage.get("checks"):
        say("\nChecks", "bold")
        for each in checks:
            say(f"  {each['check']:<20} {'passed' if each['passed'] else each['detail']}")
    if sources := lineage.get("sources"):
        say("\nTiming", "bold")
        columns = ["source", "clock", "rate_hz", "lag_s", "offset_s", "drift_ppm", "latency_s", "dropped"]
        print_table(columns, ([each[column] for column in columns] for each in sources))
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
        say_some([_published(each) for each in reversed(lineage["datasets"])], most=_MOST_ROWS)


def _published(version: dict[str, Any]) -> str:
    indices = version["indices"]
    which = f"episode {indices[0]}" if len(indices) == 1 else count(len(indices), "episode")
    if len(indices) == 1 and "on_side" in version:
        [(split, index)] = version["on_side"]
        which += f", number {index} of the {split} side"
    made_by = ", ".join([*version["calibrations"], *version["converter_versions"]])
    return f"{version['dataset']}/v{version['version']}: {which} ({made_by})"
