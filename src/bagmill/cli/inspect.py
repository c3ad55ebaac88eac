"""`bagmill inspect`."""

from pathlib import Path
from typing import Annotated

import typer

from bagmill.cli.options import JsonOption, LayoutOption, MessagesOption, ProjectOption
from bagmill.cli.output import count, note, print_json, print_table, say
from bagmill.errors import BagmillError, CaptureError


def inspect(
    where: Annotated[
        str,
        typer.Argument(
            metavar="CAPTURE", help="An MCAP file, a bag or a rosbag2 folder, also by URL; a set or an episode."
        ),
    ],
    json: JsonOption = False,
    messages: MessagesOption = None,
    layout: LayoutOption = None,
    project: ProjectOption = None,
) -> None:
    """Show a capture's topics, types, fields, rates, gaps and clocks."""
    from bagmill.model.units import to_datetime
    from bagmill.overview.capture import take_overview
    from bagmill.overview.given_paths import captures_at, place
    from bagmill.project.layout import read_layouts
    from bagmill.project.load import find_plugins
    from bagmill.project.named_files import read_definitions
    from bagmill.readers.datasets.episode_ref import files_in
    from bagmill.readers.datasets.registry import plugin_for, plugins_by_suffix, read_by

    readers = plugins_by_suffix(find_plugins(project))
    captures = captures_at(capture := place(where), tuple(readers), read_layouts(layout or ()))
    if len(captures) > 1 and all(entry.in_set for entry in captures):
        note(f"{capture} holds {len(captures)} episodes. This is the first, {captures[0].name}.")
    elif len(captures) > 1 or (not captures and Path(where).is_dir()):
        example = f", such as {capture / captures[0].name}" if captures else ""
        raise BagmillError(f"{capture} holds {count(len(captures), 'capture')}. Give one{example}.")
    try:
        files = captures[0].files if captures else [Path(where)]
        if captures and not captures[0].in_set and (plugin := plugin_for(captures[0].name, readers)):
            files = read_by(plugin, files_in(files)[0])
        overview = take_overview(files, read_definitions(messages or []))
    except CaptureError as error:
        raise BagmillError(f"{capture}: {error}") from error
    if json:
        print_json(overview)
        return
    stepping, size = overview.stepping, count(sum(topic.count for topic in overview.topics), "message")
    # Rows that have no times of their own begin at zero.
    began = f" from {to_datetime(overview.start_ns):%Y-%m-%d %H:%M:%S} UTC" if overview.start_ns else ""
    if stepping:
        rate = f"at {stepping.fps:g} fps" if stepping.fps else "at a rate that it does not state"
        say(f"{capture}: {count(stepping.steps, 'step')} {rate}{began}", "bold")
    else:
        say(f"{capture}: {size}, {overview.duration_s:.1f} s{began}", "bold")
    if overview.layout:
        say(f"  layout: {overview.layout.title}")
    for damage in overview.damage:
        say(f"It is incomplete: {damage}.", "yellow")
    for name, value in overview.metadata.items():
        say(f"  {name}: {value:.200}")
    say()
    rows = [
        (topic.topic, topic.type, topic.count, topic.rate_hz, topic.longest_gap_s, topic.clock)
        for topic in overview.topics
    ]
    shown = 3 if stepping else None
    print_table(["topic", "type", "count", "Hz", "longest gap, s", "clock"][:shown], [row[:shown] for row in rows])
    for topic in (topic for topic in overview.topics if topic.fields or topic.frames or topic.picture or topic.problem):
        say(f"\n{topic.topic}", "bold")
        if topic.picture:
            say(f"  {topic.picture.width}x{topic.picture.height} {topic.picture.encoding}")
        for child, parent in list(topic.frames.items())[:100]:
            say(f"  {parent} → {child}")
        if topic.problem:
            say(f"  {topic.problem}", "yellow")
        for path, field in topic.fields.items():
            what = ", ".join(field.names) or ("a pose" if field.is_pose else count(field.size, "number"))
            say(f"  {path or '(the whole message)'}: {what}")
