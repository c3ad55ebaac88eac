"""`bagmill init`: writes a commented project file that is ready to run."""

import json
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.filesize import decimal

from bagmill.captures.discovery import Found, list_source, stem
from bagmill.draft.guess import Guess, guess_profile
from bagmill.draft.overview import Overview, take_overview
from bagmill.errors import BagmillError, CaptureError, listed
from bagmill.project.load import PROJECT_FILE

SAMPLED_CAPTURES = 6
_DISK_SHARE = 0.5  # of the free space, that a drafted dataset may take
_VIDEO_BYTES_A_PIXEL = 0.04


@dataclass(frozen=True)
class Drafted:
    path: Path
    captures: int
    guess: Guess
    formats: list[str]
    notes: list[str]


def write_draft(source: Path, folder: Path) -> Drafted:
    target = folder / PROJECT_FILE
    if target.exists() or target.is_symlink():
        raise BagmillError(
            f"{target} exists, and is never overwritten. Edit it, or run `bagmill init` in another folder."
        )
    if not source.exists():
        raise BagmillError(f"{source} does not exist. Give a capture, or a folder of them.")
    listing = list_source(source, skip=folder / "store")
    if not listing.captures:
        others = (
            f" It has {listed(listing.unsupported, 3)}, which bagmill does not read." if listing.unsupported else ""
        )
        raise BagmillError(f"{source} holds no .mcap or .bag file.{others} Give a capture, or a folder of them.")
    sampled, notes = _sample(listing.captures)
    guess = guess_profile([overview for _, overview in sampled])
    notes += guess.notes
    if not guess.groups["state"]:
        topics = listed((f"{each.topic} ({each.kind})" for _, overview in sampled[:1] for each in overview.topics), 20)
        raise BagmillError(
            f"No topic of {sampled[0][0].name} looks like a robot's measured state. Its topics are: {topics}. "
            "See their fields with `bagmill inspect`, and write the profile by hand."
        )
    total = sum(found.size for found in listing.captures)
    seconds = total * sum(each.duration_s for _, each in sampled) / max(1, sum(found.size for found, _ in sampled))
    folder.mkdir(parents=True, exist_ok=True)
    formats, crowded = _fitting_formats(guess, seconds, shutil.disk_usage(folder).free - total)
    name = re.sub(r"[^a-z0-9_-]+", "-", stem(source.resolve().name).lower()).strip("-_")[:48] or "robot"
    inside = source.absolute().is_relative_to(folder.absolute()) or not source.is_absolute()
    written = os.path.relpath(source, folder) if inside else str(source)
    about = (
        f"Drafted from {len(sampled)} of {len(listing.captures)} captures. Check the guesses, then type: bagmill run"
    )
    with target.open("x", encoding="utf-8") as file:
        file.write("\n".join(_lines(name, written, guess, formats, [about, *notes], crowded)) + "\n")
    return Drafted(target, len(listing.captures), guess, formats, notes + crowded)


def _sample(captures: list[Found]) -> tuple[list[tuple[Found, Overview]], list[str]]:
    """Some from all over the folder; one that cannot be read gives way to another."""
    stride = max(1, len(captures) // SAMPLED_CAPTURES)
    sampled, notes = [], []
    for index in sorted(range(len(captures)), key=lambda each: each % stride)[: 5 * SAMPLED_CAPTURES]:
        try:
            overview = take_overview(captures[index].files)
            if overview.start_ns is None:
                raise CaptureError(f"it has no messages{': ' + overview.damage[0] if overview.damage else ''}.")
            sampled.append((captures[index], overview))
        except (CaptureError, OSError) as error:
            notes.append(f"{captures[index].name} was passed over: {error}")
        if len(sampled) == SAMPLED_CAPTURES:
            break
    if not sampled:
        raise BagmillError(f"No capture can be read. {notes[0]}")
    return sampled, notes


def _fitting_formats(guess: Guess, seconds: float, free: int) -> tuple[list[str], list[str]]:
    pictures = [info.picture for info in guess.cameras if info.picture]
    a_step = {
        "hdf5": sum(each.width * each.height * 3 * each.gzip_ratio for each in pictures),
        "lerobot": sum(each.width * each.height * _VIDEO_BYTES_A_PIXEL for each in pictures),
        "rlds": sum(each.jpeg_bytes for each in pictures),
    }
    sizes, crowded = {name: int((size + 300) * guess.fps * seconds) for name, size in a_step.items()}, []
    while len(sizes) > 1 and sum(sizes.values()) > free * _DISK_SHARE:
        largest = max(sizes, key=lambda name: sizes[name])
        crowded.append(
            f"{largest} is left out: it would take about {decimal(sizes.pop(largest))}, "
            f"and the disk has {decimal(max(0, free))} free."
        )
    return list(sizes), crowded


def _lines(name: str, source: str, guess: Guess, formats: list[str], notes: list[str], crowded: list[str]) -> list[str]:
    key = _yaml(name)
    lines = [*map(_comment, notes), "", "robots:", f"  {key}:", f"    source: {_yaml(source)}", f"    profile: {key}"]
    lines += ["    # labels: {task: pick, scene: kitchen}"]
    lines += ["    # calibrations: [{id: cal-01, from: 2026-01-01, file: cal-01.yaml}]", ""]
    lines += ["profiles:", f"  {key}:", "    version: 1", f"    fps: {guess.fps:g}  {_comment(guess.fps_comment)}"]
    meanings = {
        "state": "achieved",
        "action": "commanded",
        "observations": "anything else",
        "cameras": "the first leads the grid",
        "depth": "millimetres",
    }
    for group, sources in guess.groups.items():
        lines += [f"    {group}:  # {meanings[group]}"] if sources else []
        for part, line in sources.items():
            lines += [f"      {_comment(line.comment)}"] if line.comment else []
            lines += [f"      {_yaml(part)}: {_yaml(line.settings)}"]
        if group == "action" and not sources:
            first = next(iter(guess.groups["state"]))
            lines += [
                "    # No topic looks like a command. To take the next state as the action:",
                f"    # action: {{{first}: {{next_state: {first}}}}}",
            ]
    lines += [f"    {name}: {_yaml(settings)}" for name, settings in guess.signals.items()]
    lines += ["    # Left out:"] if guess.left_out else []
    lines += [f"    {_comment(f'  {topic}: {why}')}" for topic, why in sorted(guess.left_out.items())]
    lines += ["", "datasets:", f"  {key}:", "    # where: task = 'pick' AND success"]
    return [*lines, *(f"    {_comment(each)}" for each in crowded), f"    formats: {_yaml(formats)}"]


def _comment(text: str) -> str:
    """Names come from the capture, and a line break in one must not end the comment."""
    return "# " + "".join(each if each.isprintable() else "?" for each in text)


def _yaml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_yaml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_yaml, value))}]"
    is_word = isinstance(value, str) and re.fullmatch(r"(\.{0,2}/|[A-Za-z_])[\w./-]*", value, re.ASCII)
    if is_word and value.lower() not in ("true", "false", "null", "yes", "no", "on", "off"):
        return str(value)
    return "".join(
        each if each.isprintable() else f"\\U{ord(each):08x}" for each in json.dumps(value, ensure_ascii=False)
    )
