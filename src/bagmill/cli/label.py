"""`bagmill label`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from bagmill.cli.options import JsonOption, ProjectOption, WhereOption, open_mill
from bagmill.cli.output import complain, count, note, print_json, print_table, say, say_some
from bagmill.errors import BagmillError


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
    history: Annotated[bool, typer.Option("--history", help="Show what was said of these IDs, and when.")] = False,
    json: JsonOption = False,
) -> None:
    """Label episodes or captures by ID, by a condition or from a CSV file."""
    from bagmill.model.labels import as_text, clean_labels

    # A capture's path may hold "=" too, as in day=3/run.mcap.
    is_label = re.compile(r"(?!.*\.(mcap|bag)$)[^=/]+=.*", re.DOTALL).fullmatch
    ids = [word for word in words or () if not is_label(word)]
    labels = clean_labels(dict(word.split("=", 1) for word in words or () if is_label(word)), typed=False)
    labels |= {name: value for name, value in (("task", task), ("success", success)) if value is not None}
    mill = open_mill(project)
    if csv and (ids or labels or where):
        raise BagmillError("--csv takes everything from the file. Give no IDs, labels or --where with it.")
    if history:
        if labels or not ids:
            raise BagmillError("--history takes IDs and no labels, as in: bagmill label --history ID")
        entries = [entry for name in ids for entry in mill.label_history(name)]
        rows = [(entry["at"], entry["by"], entry["of"], as_text(entry["labels"])) for entry in entries]
        print_json(entries) if json else print_table(["at", "by", "of", "labels"], rows)
        return
    done = mill.label_from_csv(csv) if csv else mill.label(ids, labels, where=where)
    episodes = sum(entry.episode_id is not None for entry in done.entries)
    captures = len(done.entries) - episodes
    if json:
        print_json({"episodes": episodes, "captures": captures, "problems": done.problems})
    else:
        then = " The next run applies them." if done.entries else ""
        say(f"Labelled {count(episodes, 'episode')} and {count(captures, 'capture')}.{then}")
    if done.without_success:
        note(
            f"Success stays unknown for {count(done.without_success, 'piece')} without the demonstration's end.",
            "yellow",
        )
    if done.problems:
        complain(f"{count(len(done.problems), 'row')} left out:")
        say_some(done.problems, complain, 50)
        raise typer.Exit(1)
