"""`bagmill init`: drafts a project file that is ready to run."""

import glob
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rich.filesize import decimal

from bagmill.draft.guess import Guess
from bagmill.draft.guess_profile import guess_profile
from bagmill.draft.kinds import Kind, sort_into_kinds
from bagmill.draft.streams import streams_of
from bagmill.draft.text import DraftedRobot, project_text
from bagmill.errors import BagmillError, CaptureError, listed
from bagmill.formats.registry import BUILT_IN_FORMATS
from bagmill.overview.capture import Overview, take_overview
from bagmill.overview.given_paths import listing_of, passed_over
from bagmill.overview.topic_info import TopicInfo
from bagmill.project.layout import read_layouts
from bagmill.project.load import PROJECT_FILE
from bagmill.project.named_files import read_definitions
from bagmill.publish.forecast import default_sizes
from bagmill.readers.datasets.wanted import Wanted
from bagmill.readers.discovery.entries import SourceEntry
from bagmill.readers.discovery.side_by_side import JoinedEntry, join_side_by_side
from bagmill.readers.names import stem
from bagmill.remote.urls import Url

SAMPLED_CAPTURES = 6
_DISK_SHARE = 0.5  # of the free space, that the drafted datasets may take
_LARGE_BYTES, _LARGE_TIMES = 2 * 10**9, 5  # a format that passes both is not drafted


@dataclass(frozen=True)
class Drafted:
    path: Path
    robots: list[DraftedRobot]
    notes: list[str]


def write_draft(
    source: Path | Url, folder: Path, messages: Sequence[Path] = (), layouts: Sequence[Path] = ()
) -> Drafted:
    target, definitions = folder / PROJECT_FILE, read_definitions(list(messages))
    if target.exists() or target.is_symlink():
        raise BagmillError(
            f"{target} exists, and is never overwritten. Edit it, or run `bagmill init` in another folder."
        )
    if isinstance(source, Path) and not source.exists():
        raise BagmillError(f"{source} does not exist. Give a capture, or a folder of them.")
    listing = listing_of(source, Wanted(layouts=read_layouts(layouts)), folder / "store")
    captures = listing.captures
    folder.mkdir(parents=True, exist_ok=True)
    total = sum(entry.size for entry in captures)
    free, notes, robots = shutil.disk_usage(folder).free - total, list[str](), list[DraftedRobot]()
    first, *others = sort_into_kinds(captures := join_side_by_side(captures), definitions)
    for kind in (first, *others):
        joined = [entry.bags for entry in kind.captures if isinstance(entry, JoinedEntry)]
        notes += [f"Recorded side by side, and read as one: {listed(bag.name for bag in bags)}" for bags in joined[:1]]
        kind.patterns += dict.fromkeys(glob.escape(bag.name) for bags in joined for bag in bags[1:] if kind.patterns)
    for kind in (first, *others):
        sampled = _sample(kind.captures, definitions, notes) if kind is first or kind.traits else []
        guess = guess_profile([sample for _, sample in sampled]) if sampled else Guess()
        if not guess.groups["state"] and kind is first:
            raise BagmillError(_no_state(*sampled[0]))
        if not guess.groups["state"]:
            notes.append(f"Left out, since no topic looks like a robot's state: {listed(kind.patterns)}")
            continue
        robot = DraftedRobot(
            _name(source, kind, robots, alone=not others), _written(source, folder), len(kind.captures), guess
        )
        robot.include, robot.exclude = (
            kind.patterns,
            [pattern for other in others for pattern in other.patterns if kind is first],
        )
        robot.messages, robot.layouts = ([_written(path, folder) for path in paths] for paths in (messages, layouts))
        _choose_formats(robot, kind.captures, definitions, free * _DISK_SHARE / max(total, 1))
        robots.append(robot)
        notes += [note for note in guess.notes if note not in notes]
    with target.open("x", encoding="utf-8") as file:
        file.write(project_text(robots, notes))
    return Drafted(
        target, robots, notes + [note for robot in robots for note in robot.crowded] + passed_over(listing)[:10]
    )


def _no_state(entry: SourceEntry, overview: Overview) -> str:
    topics = listed(map(_unfit, overview.topics), 20)
    undecoded = next((f" {info.topic} {info.problem}" for info in overview.topics if info.problem), "")
    return (
        f"No topic of {entry.name} looks like a robot's measured state. Its topics are: {topics}.{undecoded} "
        "See their fields with `bagmill inspect`, and write the profile by hand."
    )


def _unfit(info: TopicInfo) -> str:
    """A topic, and where it has numbers, why they are no state."""
    streams = list(streams_of(info, []))
    reasons = {
        "a command": any(stream.sounds_like_command for stream in streams),
        "under a second long": info.duration_s < 1,
        "at no steady rate": not info.is_regular,
    }
    why = next((f", {reason}" for reason, holds in reasons.items() if holds and streams), "")
    return f"{info.topic} ({info.kind}{why})"


def _written(path: Path | Url, folder: Path) -> str:
    if isinstance(path, Url):
        return str(path)
    is_near = path.absolute().is_relative_to(folder.absolute()) or not path.is_absolute()
    return os.path.relpath(path, folder) if is_near else str(path)


def _name(source: Path | Url, kind: Kind, robots: list[DraftedRobot], *, alone: bool) -> str:
    shared = "" if alone else os.path.commonprefix([entry.name for entry in kind.captures])  # noqa: RUF071
    shared = shared.partition("/")[0] if "/" in shared else stem(shared).rstrip("0123456789")
    source_name = source.resolve().name if isinstance(source, Path) else source.name or source.host
    words = (re.sub(r"[^a-z0-9_-]+", "-", text.lower()).strip("-_")[:48] for text in (shared, stem(source_name)))
    name, taken = next((word for word in words if len(word) > 1), "robot"), {robot.name for robot in robots}
    return next(free for free in (name, *(f"{name}-{n}" for n in range(2, len(taken) + 3))) if free not in taken)


def _sample(
    captures: list[SourceEntry], definitions: Mapping[str, str], notes: list[str]
) -> list[tuple[SourceEntry, Overview]]:
    """Overviews of some captures from all over the folder. One that cannot be read gives way to another."""
    stride, sampled = max(1, len(captures) // SAMPLED_CAPTURES), []
    for index in sorted(range(len(captures)), key=lambda place: place % stride)[: 5 * SAMPLED_CAPTURES]:
        try:
            overview = take_overview(captures[index].files, definitions)
            if overview.start_ns is None:
                raise CaptureError(f"it has no messages{': ' + overview.damage[0] if overview.damage else ''}.")
            sampled.append((captures[index], overview))
        except (CaptureError, OSError) as error:
            notes.append(f"{captures[index].name} was passed over: {error}")
        if len(sampled) == SAMPLED_CAPTURES:
            break
    if not sampled:
        raise BagmillError(f"No capture can be read. {notes[0]}")
    return sampled


def _choose_formats(robot: DraftedRobot, captures: list[SourceEntry], definitions: dict[str, str], room: float) -> None:
    """`room` is the disk's bytes for each byte of the captures. The smallest format always stays."""
    guess, size = robot.guess, sum(entry.size for entry in captures)
    settings = {group: {name: line.settings for name, line in lines.items()} for group, lines in guess.groups.items()}
    settings |= {name: line.settings for name, line in guess.others.items()}
    sizes = default_sizes(captures, {"fps": guess.fps, **settings}, definitions)
    robot.formats = list(BUILT_IN_FORMATS)
    for name in sorted(sizes, key=lambda name: -sizes[name])[:-1]:
        if sizes[name] > max(_LARGE_BYTES, _LARGE_TIMES * size):
            why = f"{sizes[name] / size:.0f} times the captures"
        elif sum(sizes[kept] for kept in robot.formats) > room * size:
            why = "more than the disk can spare"
        else:
            continue
        robot.formats.remove(name)
        robot.crowded.append(f"{name} is left out: it would take about {decimal(sizes[name])}, {why}.")
    robot.sizes = {name: f" (about {decimal(size)})" for name, size in sizes.items()}
