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
    passing = [f"{capture.title}: {capture.reason}" for capture in state.captures if capture.is_transient]
    sections += [
        (f"{count(len(state.waiting), 'capture')} still arriving", state.waiting),
        (f"{count(len(state.absent), 'capture')} lost", _lines(state.absent)),
        (f"{count(len(state.failed), 'capture')} failed", _lines(state.failed)),
        (f"{count(len(passing), 'capture')} failed for a reason that may pass", passing),
        (f"{count(len(state.unreachable), 'robot')} cannot be reached", _lines(state.unreachable)),
        (f"{count(len(state.refused_workers), 'Dask worker')} refused in the last run", _lines(state.refused_workers)),
        (
            f"{count(len(state.uploads), 'upload')} not done",
            [f"{upload.url} ({upload.state}): {upload.reason}" for upload in state.uploads],
        ),
    ]
    if state.stopped:
        say(f"The last run stopped: {state.stopped}", "bold")
    for heading, lines in (section for section in sections if section[1]):
        say(f"{heading}:", "bold")
        say_some(lines)
    if state.label_files:
        say(f"{count(state.label_files, 'capture')} with a new or changed label file.", "bold")
    if state.relabelled:
        say(f"{count(state.relabelled, 'episode')} with labels that the catalog does not show yet.", "bold")
    if state.reflagged:
        say(f"{count(state.reflagged, 'episode')} with flags that the catalog does not show yet.", "bold")
    if ignored := sum(capture.state == "ignored" for capture in state.captures):
        say(f"{count(ignored, 'file')} ignored (`bagmill status --json` lists all, under `captures`).")
    for name, dataset in state.dataset_states.items():
        if dataset.state != "current":
            until = f" until {dataset.due_at:%Y-%m-%d %H:%M} UTC" if dataset.due_at else ""
            say(f"Dataset {name} ({dataset.state.replace('_', ' ')}{until}): {dataset.reason}")
    for name, past in state.limited.items():
        say(f"Dataset {name}: {count(past, 'episode')} past its `limit` (`bagmill status --json` lists all).")
    disk = f"The run needs roughly {decimal(state.bytes_needed)} of disk; {decimal(state.bytes_free)} is free."
    has_trouble = state.failed or state.absent or state.unreachable or state.waiting or state.stopped
    say(f"Everything{' else' * bool(has_trouble)} is up to date." if state.up_to_date else disk)


def _lines(reasons: dict[str, str]) -> list[str]:
    return [f"{name}: {why}" for name, why in reasons.items()]
