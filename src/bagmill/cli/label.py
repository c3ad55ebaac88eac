"""`bagmill label`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bagmill.cli.options import JsonOption, ProjectOption, WhereOption, open_mill
from bagmill.cli.output import complain, count, note, print_json, print_table, say, say_some
from bagmill.errors import BagmillError

if TYPE_CHECKING:
    from bagmill.commands.label import Labelled


def label(
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="[ID]... [NAME=VALUE]...", help="Episodes or captures, then labels. NAME= clears one."),
    ] = None,
    project: ProjectOption = None,
    where: WhereOption = None,
    csv: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Rows with an episode_id, capture_id or capture_name.")
    ] = None,
    task: Annotated[str | None, typer.Option(help="The same as task=...")] = None,
    success: Annotated[bool | None, typer.Option("--success/--no-success", help="The same as success=...")] = None,
    from_s: Annotated[
        float | None, typer.Option("--from", metavar="S", help="Label a span, from so many seconds into the episode.")
    ] = None,
    to_s: Annotated[float | None, typer.Option("--to", metavar="S", help="Up to this time [default: the end].")] = None,
    at_s: Annotated[float | None, typer.Option("--at", metavar="S", help="One moment, as for split=true.")] = None,
    undo: Annotated[str | None, typer.Option(metavar="CHANGE", help="Take back a change, or your `last`.")] = None,
    history: Annotated[bool, typer.Option("--history", help="Show what was said of these IDs, and when.")] = False,
    json: JsonOption = False,
) -> None:
    """Label episodes, captures or spans of episodes by ID, by a condition or from a CSV file."""
    from bagmill.model.labels import clean_labels

    # A capture's path may hold "=" too, as in day=3/run.mcap.
    is_label = re.compile(r"(?!.*\.(mcap|bag)$)[^=/]+=.*", re.DOTALL).fullmatch
    ids = [word for word in words or () if not is_label(word)]
    labels = clean_labels(dict(word.split("=", 1) for word in words or () if is_label(word)), typed=False)
    options = {"task": task, "success": success, "from_s": from_s, "to_s": to_s, "at_s": at_s}
    labels |= {name: value for name, value in options.items() if value is not None}
    mill = open_mill(project)
    if csv and (ids or labels or where):
        raise BagmillError("--csv takes everything from the file. Give no IDs, labels or --where with it.")
    if undo and (ids or labels or where or csv):
        raise BagmillError(
            "--undo takes only a change's ID, or `last`. `bagmill label --history ID` lists the changes."
        )
    if history:
        if labels or not ids:
            raise BagmillError("--history takes IDs and no labels, as in: bagmill label --history ID")
        entries = [entry for name in ids for entry in mill.label_history(name)]
        rows = [(entry["at"], entry["by"], entry["of"], entry.get("change"), _said(entry)) for entry in entries]
        print_json(entries) if json else print_table(["at", "by", "of", "change", "labels"], rows)
        return
    if undo:
        _report(mill.undo_label(undo), "episode", json=json)
    elif csv:
        _report(mill.label_from_csv(csv), "row", json=json)
    else:
        _report(mill.label(ids, labels, where=where), "episode", json=json)


def _report(done: "Labelled", left_out: str, *, json: bool) -> None:
    """`left_out` is the noun for what a problem is about."""
    episodes = len({entry.episode_id for entry in done.entries} - {None})
    captures = sum(entry.episode_id is None for entry in done.entries)
    spans = sum(entry.seconds is not None for entry in done.entries)
    if json:
        counts = {"episodes": episodes, "captures": captures, "spans": spans}
        print_json(counts | {"change": done.change, "problems": done.problems, "notes": done.notes})
    else:
        what = f"{count(episodes, 'episode')} and {count(captures, 'capture')}"
        what = f"{count(spans, 'span')} in {what if captures else count(episodes, 'episode')}" if spans else what
        say(f"{'Took back the labels of' if any(entry.undoes for entry in done.entries) else 'Labelled'} {what}.")
        if done.change:
            say(f"The next run applies that. To take it back: bagmill label --undo {done.change}")
        say_some(done.notes, note, 10)
    if done.without_success:
        note(
            f"Success stays unknown for {count(done.without_success, 'piece')} without the demonstration's end.",
            "yellow",
        )
    if done.problems:
        complain(
            f"{count(len(done.problems), left_out)} {'left out' if left_out == 'row' else 'could not be labelled'}:"
        )
        say_some(done.problems, complain, 50)
        raise typer.Exit(1)


def _said(event: dict[str, Any]) -> str:
    from bagmill.model.labels import as_text
    from bagmill.model.spans import times_text

    if "undoes" in event:
        return f"undoes {event['undoes']}"
    return (
        f"{as_text(event['labels'])} {times_text(event['from_s'], event['to_s']) if 'from_s' in event else ''}".strip()
    )
