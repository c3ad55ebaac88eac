"""The dataset card, which the Hugging Face hub shows."""

import json
from collections import Counter
from typing import Any

from bagmill.formats.selection import Selection

FILE = "README.md"

_MOST_TASKS = 100
_SIDES = {
    None: "",
    "train": "These are the training episodes. The held-out ones are a set of their own.\n",
    "valid": "These are the held-out episodes. `meta/stats.json` is that of the training episodes, if there are any.\n",
}


def card(selection: Selection, info: dict[str, Any], tasks: list[str]) -> str:
    """Users' text stands only in JSON strings inside code blocks, where it cannot become markup."""
    counts = ", ".join(f"{name} {len(indices)}" for name, indices in selection.splits.items())
    title = "Tasks" if len(tasks) <= _MOST_TASKS else f"The first {_MOST_TASKS} tasks"
    flags = Counter(flag for member in selection.members for flag in member.row["flags"])
    sections = {
        title: tasks[:_MOST_TASKS],
        "Checks": selection.checks(),
        "Episodes with each flag": dict(sorted(flags.items())),
        "Actions": selection.members[0].action_convention,
        "Structure": info,
    }
    return f"""\
---
pretty_name: {json.dumps(selection.name)}
task_categories:
- robotics
tags:
- LeRobot
- bagmill
configs:
- config_name: default
  data_files: data/*/*.parquet
---

# `{selection.name}`

{info["total_episodes"]} episodes ({counts}) with {info["total_frames"]} steps, at {info["fps"]:g} steps a second.
Made by bagmill, in the LeRobot {info["codebase_version"]} format.

{_SIDES[selection.side]}`meta/bagmill.json` lists the labels, capture and calibration of each episode.
""" + "".join(f"\n## {title}\n\n```json\n{_as_json(value)}\n```\n" for title, value in sections.items() if value)


def _as_json(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False).replace("`", "\\u0060").replace("<", "\\u003c")
