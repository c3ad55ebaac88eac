"""label, verify, gc and forget."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bagmill.cli.options import JsonOption, ProjectOption, WhereOption, open_mill
from bagmill.errors import BagmillError

if TYPE_CHECKING:
    from bagmill.commands.forget import Erasure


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
    from bagmill.cli.output import complain, count, note, print_json, print_table, say, say_some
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
        entries = [entry for each in ids for entry in mill.label_history(each)]
        rows = [(each["at"], each["by"], each["of"], as_text(each["labels"])) for each in entries]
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


def verify(project: ProjectOption = None, json: JsonOption = False) -> None:
    """Check the store against its hashes. Exits with 1 on damage."""
    from rich.filesize import decimal

    from bagmill.cli.output import count, print_json, say

    found = open_mill(project).verify()
    if json:
        print_json(found)
    else:
        for fault in found.faults:
            say(f"{fault.path} {fault.problem}. {fault.remedy}", "red")
        say(
            f"Checked {count(found.files, 'file')}, {decimal(found.bytes)}: "
            f"{count(len(found.faults), 'fault') if found.faults else 'all is well'}."
        )
    if found.faults:
        raise typer.Exit(1)


def gc(
    project: ProjectOption = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
) -> None:
    """Free derived data that nothing needs, and the versions that a dataset's `keep` gives up."""
    from rich.filesize import decimal

    from bagmill.cli.output import count, say, say_some

    garbage = open_mill(project).gc(dry_run=dry_run)
    what = f"{count(len(garbage.results), 'derived result')} and {count(len(garbage.versions), 'dataset version')}"
    say(f"{'Would free' if dry_run else 'Freed'} {decimal(garbage.bytes)}: {what}.")
    say_some([*map(str, garbage.versions), *garbage.notes], most=100)


def forget(
    capture: Annotated[str, typer.Argument(help="Its ID or name.")],
    project: ProjectOption = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
) -> None:
    """Erase a capture, all that came from it, and the dataset versions that hold it."""
    from bagmill.cli.output import complain, count, say, say_some

    def confirm(erasure: "Erasure") -> bool:
        say("This erases, for good:", "bold")
        lines = [
            f"the capture {name} ({capture_id})" + ", which holds the same take" * (capture_id in erasure.copies)
            for capture_id, name in reversed(erasure.captures.items())
        ]
        lines += [
            f"its {count(len(erasure.episodes), 'episode')}, its {count(erasure.labels, 'label record')}, "
            "and all derived from it"
        ]
        say_some(
            [*lines, *(f"the dataset version {each}" for each in (*erasure.versions, *erasure.uploads))], most=1000
        )
        for entry in erasure.exclusions:
            say(f"The episode {entry.episode_id} repeats it in a bag that holds more, and is labelled exclude=true.")
        return yes or typer.confirm("Erase all this?", err=True)

    erased = open_mill(project).forget(capture, confirm)
    if erased is None:
        say("Nothing was erased.")
        raise typer.Exit(1)
    say("It is erased, and will not be ingested again. The next run publishes its datasets without it.")
    say("bagmill cannot reach:", "bold")
    say_some(erased.unreachable, most=1000)
    if erased.left:
        complain("These are still in their bucket, and each run tries to erase them:")
        say_some([f"{url}: {why}" for url, why in erased.left.items()], complain, 1000)
        raise typer.Exit(1)
