"""demo, init and inspect."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from bagmill.cli import asking, running
from bagmill.cli.options import JsonOption
from bagmill.errors import BagmillError, CaptureError

MessagesOption = Annotated[
    list[Path] | None,
    typer.Option(metavar="DIR", help="A folder of .msg files, for types that a capture does not define."),
]


def demo(folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")] = Path("demo")) -> None:
    """Make a project with simulated recordings, and run it."""
    from bagmill.cli.output import progress_bar, say
    from bagmill.demo.captures import CAPTURES
    from bagmill.demo.project import is_demo, make_project

    folder.mkdir(parents=True, exist_ok=True)
    if not is_demo(folder):
        if any(folder.iterdir()):
            raise BagmillError(f"{folder} is not empty, and nothing in it is overwritten. Give a new folder.")
        with progress_bar("Recording", len(CAPTURES)) as advance:
            make_project(folder, lambda *_: advance(1))
    running.run(folder)
    say()
    asking.episodes(folder)
    say("\nTry next:", "bold")
    for command, why in (
        (f"cd {shlex.quote(str(folder))}", ""),
        ("bagmill view", "play and label the episodes, in a browser"),
        ("bagmill episodes --task pick --success", "filter the catalog"),
        ("bagmill lineage cal-02", "see what a calibration went into"),
        ("bagmill inspect captures/arm-1/pick-005.mcap", "find the camera's dropout"),
        ("bagmill status", "after editing calibrations/cal-02.yaml"),
        ("bagmill ui", "the asset graph, in a browser"),
    ):
        say(f"  {command:<48}{'# ' + why if why else ''}".rstrip())


def init(
    path: Annotated[str, typer.Argument(help="A capture, or a folder of them; also as s3://… or sftp://….")],
    project: Annotated[Path, typer.Option(metavar="DIR", help="Where to write bagmill.yaml.")] = Path(),
    messages: MessagesOption = None,
) -> None:
    """Draft a commented bagmill.yaml from some captures."""
    from bagmill.cli.output import count, note, say
    from bagmill.draft.pointing import place
    from bagmill.draft.project_file import write_draft

    drafted = write_draft(place(path), project, messages or ())
    for text in drafted.notes:
        note(text, "yellow")
    say(f"Wrote {drafted.path}")
    for robot in drafted.robots:
        say(f"{robot.name}: {count(robot.captures, 'capture')}, at {robot.guess.fps:g} fps", "bold")
        for group, sources in robot.guess.groups.items():
            parts = ", ".join(f"{name} ({line.settings.get('topic', '/tf')})" for name, line in sources.items())
            if parts or group in ("action", "cameras"):
                say(f"  {group:<13} {parts or 'none'}")
        say(f"  {'formats':<13} {', '.join(robot.formats)}")
    say("Its comments say what was guessed and left out. Next: bagmill run")


def inspect(
    where: Annotated[
        str,
        typer.Argument(
            metavar="CAPTURE", help="An MCAP file, a bag or a rosbag2 folder, also by URL; a set or an episode."
        ),
    ],
    json: JsonOption = False,
    messages: MessagesOption = None,
) -> None:
    """Show a capture's topics, types, fields, rates, gaps and clocks."""
    from bagmill.cli.output import count, note, print_json, print_table, say
    from bagmill.draft.overview import take_overview
    from bagmill.draft.pointing import captures_at, place
    from bagmill.model.units import to_datetime
    from bagmill.project.named_files import read_definitions

    found = captures_at(capture := place(where))
    if len(found) > 1 and all(each.in_set for each in found):
        note(f"{capture} holds {len(found)} episodes. This is the first, {found[0].name}.")
    elif len(found) > 1 or (not found and Path(where).is_dir()):
        example = f", such as {capture / found[0].name}" if found else ""
        raise BagmillError(f"{capture} holds {count(len(found), 'capture')}. Give one{example}.")
    try:
        overview = take_overview(found[0].files if found else [Path(where)], read_definitions(messages or []))
    except CaptureError as error:
        raise BagmillError(f"{capture}: {error}") from error
    if json:
        print_json(overview)
        return
    stepping, size = overview.stepping, count(sum(each.count for each in overview.topics), "message")
    # Rows that have no times of their own begin at zero.
    began = f" from {to_datetime(overview.start_ns):%Y-%m-%d %H:%M:%S} UTC" if overview.start_ns else ""
    if stepping:
        rate = f"at {stepping.fps:g} fps" if stepping.fps else "at a rate that it does not state"
        say(f"{capture}: {count(stepping.steps, 'step')} {rate}{began}", "bold")
    else:
        say(f"{capture}: {size}, {overview.duration_s:.1f} s{began}", "bold")
    for damage in overview.damage:
        say(f"It is incomplete: {damage}.", "yellow")
    for name, value in overview.metadata.items():
        say(f"  {name}: {value:.200}")
    say()
    rows = [
        (each.topic, each.type, each.count, each.rate_hz, each.longest_gap_s, each.clock) for each in overview.topics
    ]
    shown = 3 if stepping else None
    print_table(["topic", "type", "count", "Hz", "longest gap, s", "clock"][:shown], [row[:shown] for row in rows])
    for each in (each for each in overview.topics if each.fields or each.frames or each.picture or each.problem):
        say(f"\n{each.topic}", "bold")
        if each.picture:
            say(f"  {each.picture.width}x{each.picture.height} {each.picture.encoding}")
        for child, parent in list(each.frames.items())[:100]:
            say(f"  {parent} → {child}")
        if each.problem:
            say(f"  {each.problem}", "yellow")
        for path, field in each.fields.items():
            what = ", ".join(field.names) or ("a pose" if field.is_pose else count(field.size, "number"))
            say(f"  {path or '(the whole message)'}: {what}")
