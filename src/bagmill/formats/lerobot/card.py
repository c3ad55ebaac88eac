"""The dataset card, which the Hugging Face hub shows."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from bagmill.formats.lerobot.options import LerobotOptions
from bagmill.formats.selection import Selection

_MOST_TASKS, _MOST_NAMES, _LONGEST_TEXT = 100, 32, 400
_BOOKKEEPING = re.compile(r"timestamp|(frame_|episode_|task_)?index|next\.done|source\..*")
_SIDES = {
    None: "",
    "train": " These are the training episodes. The held-out ones are a set of their own, under `valid/`.",
    "valid": " These are the held-out episodes. Their statistics are those of the training episodes, if there are any.",
}


def card(selection: Selection, info: dict[str, Any], episode_tasks: list[list[str]]) -> str:
    """Users' text stands only in code spans, where it cannot become markup or a link."""
    licence = selection.options_of(LerobotOptions).license
    header = {
        "pretty_name": selection.name,
        **({"license": licence} if licence else {}),
        "task_categories": ["robotics"],
        "tags": ["LeRobot", "bagmill"],
        "configs": [{"config_name": "default", "data_files": "data/*/*.parquet"}],
    }
    sections = {
        "Tasks": _tasks(episode_tasks),
        "Each step": _features(info["features"]),
        "Actions": _actions(selection),
        "Quality": _quality(selection),
        "Origin": "Made by bagmill. `meta/bagmill.json` lists each episode's labels, capture and calibration, and "
        "`bagmill lineage` traces a copy of this folder.",
    }
    parts = [
        "\n".join(["---", *(f"{key}: {json.dumps(value)}" for key, value in header.items()), "---"]),
        f"# {_code(selection.name)}",
        _summary(selection, info, licence),
        *(f"## {title}\n\n{text}" for title, text in sections.items() if text),
    ]
    return "\n\n".join(parts) + "\n"


def _summary(selection: Selection, info: dict[str, Any], licence: str | None) -> str:
    episodes, seconds = info["total_episodes"], info["total_frames"] / info["fps"]
    unit, length = next((pair for pair in (("hours", 3600), ("minutes", 60)) if seconds >= 2 * pair[1]), ("seconds", 1))
    outcomes = Counter(member.row["success"] for member in selection.members)
    words = (True, "succeeded"), (False, "failed"), (None, "not labelled")
    facts = [
        ("Steps", f"{info['total_frames']:,}, at {info['fps']:g} a second"),
        ("Outcomes", ", ".join(f"{outcomes[outcome]:,} {word}" for outcome, word in words if outcomes[outcome])),
        ("Licence", _code(licence or "")),
    ]
    robot = f"the robot {_code(info['robot_type'])}" if info["robot_type"] else "several kinds of robot"
    return (
        f"{episodes:,} episode{'s' * (episodes != 1)} of {robot}, {seconds / length:,.1f} {unit} in all, in the "
        f"LeRobot {info['codebase_version']} format.{_SIDES[selection.side]}\n\n"
        + "\n".join(f"- **{name}:** {value}" for name, value in facts if value)
    )


def _tasks(episode_tasks: list[list[str]]) -> str:
    counts = Counter(task for tasks in episode_tasks for task in tasks if task.strip())
    table = _table(
        ["task", "episodes"], ([_code(task), f"{count:,}"] for task, count in counts.most_common(_MOST_TASKS))
    )
    return table + f"\n\nThese are the commonest of {len(counts):,} tasks." * (len(counts) > _MOST_TASKS)


def _features(features: dict[str, Any]) -> str:
    def row(key: str, feature: dict[str, Any]) -> list[str]:
        if feature["dtype"] in ("video", "image"):
            height, width, *_ = feature["shape"]
            return [_code(key), feature["dtype"], f"{width} by {height} pixels"]
        names = feature.get("names") or []
        more = f" and {len(names) - _MOST_NAMES:,} more" * (len(names) > _MOST_NAMES)
        return [_code(key), feature["dtype"], ", ".join(map(_code, names[:_MOST_NAMES])) + more or "one value"]

    rows = (row(key, feature) for key, feature in features.items() if not _BOOKKEEPING.fullmatch(key))
    return _table(["key", "type", "holds"], rows) + "\n\n`meta/info.json` also lists the indices and the timestamps."


def _actions(selection: Selection) -> str:
    rows = (
        [_code(part), "; ".join(f"{key.replace('_', ' ')} {_code(str(value))}" for key, value in convention.items())]
        for part, convention in selection.action_conventions.items()
    )
    return _table(["part", "how it is formed"], rows)


def _quality(selection: Selection) -> str:
    checks = selection.checks()
    failed = [f"- {_code(check['check'])}: {_code(check['detail'], None)}" for check in checks if not check["passed"]]
    flags = Counter(flag for member in selection.members for flag in member.row["flags"])
    parts = [
        ("With both its sides, the dataset" if selection.side else "The dataset")
        + f" passes {len(checks) - len(failed)} of bagmill's {len(checks)} checks."
        + " The others advise:" * bool(failed)
        + " No episode has a flag." * (not flags and not failed),
        "\n".join(failed),
        _table(["flag", "episodes"], ([_code(flag), f"{count:,}"] for flag, count in flags.most_common())),
    ]
    return "\n\n".join(filter(None, parts))


def _table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Nothing if there are no rows. A bar would end its cell even inside a code span."""
    if not (body := [[cell.replace("|", "\\|") for cell in row] for row in rows]):
        return ""
    return "\n".join(f"| {' | '.join(row)} |" for row in (titles, ["---"] * len(titles), *body))


def _code(text: str, most: int | None = _LONGEST_TEXT) -> str:
    """A code span on one line, with a fence that is longer than any run of backticks in the text."""
    text = " ".join("".join(character if character.isprintable() else " " for character in text).split())
    # Renderers differ on whether a second backslash undoes the escape of a bar.
    text = (text[:most] + "…" if most and len(text) > most else text).replace("\\|", "\\ |")
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    space = " " * (len(fence) > 1)
    return text and f"{fence}{space}{text}{space}{fence}"
