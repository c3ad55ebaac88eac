"""The text of a drafted project file. Names from a capture stay text in it."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from bagmill.draft.guess import GROUPS, Guess, Line


@dataclass
class DraftedRobot:
    """A robot, with a profile and a dataset of the same name."""

    name: str
    source: str
    captures: int
    guess: Guess
    include: list[str] = field(default_factory=list)
    exclude: list[str] = field(default_factory=list)
    messages: list[str] = field(default_factory=list)
    layouts: list[str] = field(default_factory=list)
    formats: list[str] = field(default_factory=list)
    sizes: dict[str, str] = field(default_factory=dict)  # by format, as it is printed
    crowded: list[str] = field(default_factory=list)  # why a format is left out


def project_text(robots: list[DraftedRobot], notes: list[str]) -> str:
    lines = [
        _comment(text) for text in ("Drafted by `bagmill init`. Check the guesses, then type: bagmill run", *notes)
    ]
    for section, write in (("robots", _robot), ("profiles", _profile), ("datasets", _dataset)):
        lines += ["", f"{section}:"]
        for robot in robots:
            lines += [f"  {_yaml(robot.name)}:", *(f"    {line}" for line in write(robot, len(robots) > 1))]
    return "\n".join(lines) + "\n"


def _robot(robot: DraftedRobot, several: bool) -> Iterator[str]:
    yield f"source: {_yaml(robot.source)}"
    yield from (
        f"{key}: {_yaml(patterns)}"
        for key, patterns in (("include", robot.include), ("exclude", robot.exclude), ("layout", robot.layouts))
        if patterns
    )
    yield f"profile: {_yaml(robot.name)}"
    yield "# labels: {task: pick, scene: kitchen}"
    yield "# calibrations: [{id: cal-01, from: 2026-01-01, file: cal-01.yaml}]"


def _profile(robot: DraftedRobot, several: bool) -> Iterator[str]:
    guess = robot.guess
    yield "version: 1"
    yield f"fps: {guess.fps:.12g}  {_comment(guess.fps_comment)}"
    yield from [f"messages: {_yaml(robot.messages)}"] * bool(robot.messages)
    if guess.other_choice:
        yield f"unsettled: {_yaml(' '.join(guess.doubts))}"
        yield "# The first choice. To take it, delete the line above."
    yield from _groups(guess, list(GROUPS)[:3])
    if guess.other_choice:
        yield "# The second choice. To take it, put it in the place of the first, and delete the line `unsettled`."
        yield from map(_comment, _groups(guess.other_choice, list(GROUPS)[:3]))
    yield from _groups(guess, list(GROUPS)[3:])
    yield from _entries(guess.others)
    yield from ["# Left out:"] * bool(guess.left_out)
    yield from (_comment(f"  {topic}: {why}") for topic, why in sorted(guess.left_out.items()))


def _groups(guess: Guess, groups: list[str]) -> Iterator[str]:
    for group in groups:
        if guess.groups[group]:
            yield f"{group}:  # {GROUPS[group]}"
            yield from (f"  {line}" for line in _entries(guess.groups[group]))
        elif group == "action":
            following = {name: {"next_state": name} for name in guess.groups["state"]}
            yield "# No command was found. To take the next state as the action:"
            yield f"# action: {_yaml(following)}"


def _dataset(robot: DraftedRobot, several: bool) -> Iterator[str]:
    yield f"where: robot = '{robot.name}'" if several else "# where: task = 'pick' AND success"
    yield from [f"allow: {_yaml(list(robot.guess.allow))}  # no fault in this layout"] * bool(robot.guess.allow)
    yield from map(_comment, robot.crowded)
    yield f"formats: {_yaml(robot.formats)}"
    if robot.guess.groups["action"]:
        yield "# For robomimic or maniskill, take these lines instead. Each version of those is a whole copy."
        yield "# formats: {hdf5: {layout: robomimic}}"
        yield "# keep: 2"


def _entries(lines: dict[str, Line]) -> Iterator[str]:
    for name, line in lines.items():
        yield from [_comment(line.comment)] * bool(line.comment)
        yield f"{_yaml(name)}: {_yaml(line.settings)}"


def _comment(text: str) -> str:
    """Text as a comment. A line break in a name must not end it."""
    return "# " + "".join(character if character.isprintable() else "?" for character in text)


def _yaml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_yaml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_yaml, value))}]"
    is_word = isinstance(value, str) and re.fullmatch(r"(\.{0,2}/|[A-Za-z_])[\w./-]*", value, re.ASCII)
    if is_word and value.lower() not in ("true", "false", "null", "yes", "no", "on", "off"):
        return str(value)
    return "".join(
        character if character.isprintable() else f"\\U{ord(character):08x}"
        for character in json.dumps(value, ensure_ascii=False)
    )
