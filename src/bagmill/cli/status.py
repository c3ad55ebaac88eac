"""`bagmill status`."""

from bagmill.cli.options import JsonOption, ProjectOption, open_mill
from bagmill.cli.output import count, print_json, say, say_some


def status(project: ProjectOption = None, json: JsonOption = False) -> None:
    """Say what is out of date, and why. Changes nothing."""
    from rich.filesize import decimal

    state = open_mill(project).status()
    if json:
        print_json({"up_to_date": state.up_to_date, **vars(state)})
        return
    sections = [(f"{count(len(state.new), 'new or changed file')} to archive and convert", state.new)]
    for group in state.stale:
        episodes = f"{count(group.episodes, 'episode')} of " if group.episodes else ""
        sections.append(
            (f"{episodes}{count(len(group.captures), 'capture')} stale, because {group.why}", group.captures)
        )
    sections += [
        (f"{count(len(state.waiting), 'capture')} still arriving", state.waiting),
        (f"{count(len(state.absent), 'capture')} lost", [f"{name}: {why}" for name, why in state.absent.items()]),
        (f"{count(len(state.failed), 'capture')} failed", [f"{name}: {why}" for name, why in state.failed.items()]),
        (
            f"{count(len(state.unreachable), 'robot')} cannot be reached",
            [f"{name}: {why}" for name, why in state.unreachable.items()],
        ),
    ]
    for heading, lines in (section for section in sections if section[1]):
        say(f"{heading}:", "bold")
        say_some(lines)
    if state.label_files:
        say(f"{count(state.label_files, 'capture')} with a new or changed label file.", "bold")
    if state.relabelled:
        say(f"{count(state.relabelled, 'episode')} with labels that the catalog does not show yet.", "bold")
    if state.reflagged:
        say(f"{count(state.reflagged, 'episode')} with flags that the catalog does not show yet.", "bold")
    for name, why in state.datasets.items():
        say(f"Dataset {name}: {why}")
    disk = f"The run needs roughly {decimal(state.bytes_needed)} of disk; {decimal(state.bytes_free)} is free."
    say("Everything is up to date." if state.up_to_date else disk)
