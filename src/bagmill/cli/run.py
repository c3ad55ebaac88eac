"""`bagmill run`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bagmill.cli.memory import free_memory_at_once
from bagmill.cli.options import ProjectOption, open_mill
from bagmill.cli.output import complain, count, note, say, say_some

if TYPE_CHECKING:
    from bagmill.report import Report


def run(
    project: ProjectOption = None,
    retry: Annotated[bool, typer.Option("--retry", help="Convert and export what failed before again.")] = False,
    accept_loss: Annotated[
        bool, typer.Option("--accept-loss", help="Publish a dataset although it loses episodes that it had.")
    ] = False,
) -> None:
    """Bring the archive, episodes, catalog and datasets up to date."""
    free_memory_at_once()
    mill = open_mill(project)
    report = mill.run(retry=retry, accept_loss=accept_loss)
    from bagmill.cli.attention import print_attention

    _summarize(report)
    print_attention(report, None if mill.root.resolve() == Path.cwd().resolve() else Path(_shown(mill.root)))
    if not report.ok:
        raise typer.Exit(1)


def _summarize(report: "Report") -> None:

    for robot, problem in report.unreachable.items():
        note(f"The robot {robot} cannot be reached: {problem}", "yellow")
    say_some([f"{name}: {why}" for name, why in report.absent.items()], complain, 20)
    say_some([f"The worker {name} was refused, since {why}." for name, why in report.refused_workers.items()], note, 5)
    for names, text in (
        (report.waiting, "not closed, and may still be arriving; each is taken once it is `settle_s` old"),
        (
            [f"{name}: {why}" for name, why in report.earlier_failures.items()],
            "failed in an earlier run; `--retry` tries again",
        ),
    ):
        if names:
            note(f"{count(len(names), 'capture')} {text}:", "yellow")
            say_some(names, note, 5)
    if report.failures:
        complain(f"{count(len(report.failures), 'capture')} failed (`bagmill captures` lists all):")
        say_some([f"{name}: {why}" for name, why in report.failures.items()], complain, 20)

    failed = f", {len(report.failures):,} failed" if report.failures else ""
    say(f"Captures: {report.archived:,} new, {report.converted:,} converted{failed}")
    others = [
        f"{number:,} {word}"
        for number, word in ((report.partial, "of them partial"), (report.rejected, "more rejected"))
        if number
    ]
    say(f"Episodes: {', '.join([f'{report.episodes:,} usable', *others])}")
    if report.flagged:
        say(f"Flags: {_counts(report.flagged)} (`bagmill lineage EPISODE` says where and why)")
    for name, outcome in report.datasets.items():
        out = f"{sum(outcome.kept_out.values()):,} kept out ({_counts(outcome.kept_out)})" if outcome.kept_out else ""
        for label in outcome.unknown_labels:
            note(f"The `where` of {name} names {label!r}, which is no column or label yet, so it is null.", "yellow")
        for text in outcome.notes:
            note(f"Dataset {name}: {text}", "yellow")
        if outcome.status == "failed":
            complain(f"The dataset {name} was not published: {outcome.reason}")
        elif outcome.path is None:
            say(f"Dataset {name}: " + (f"no episode is in it yet; {out}" if out else "no episode matches it yet"))
        else:
            size = f"{count(outcome.episodes, 'episode')}, {count(outcome.steps, 'step')}"
            size += "" if outcome.held_out is None else f"; {count(outcome.held_out, 'episode')} held out"
            say(f"Dataset {name}: {outcome.path.name} {outcome.status}, {size}{out and '; '}{out}", "bold")
            for folder in outcome.folders:
                say(f"  {_shown(outcome.path / folder)}")
            if name in report.uploads:
                say(f"  {report.uploads[name]}/")
    if report.upload_failures:
        complain("The bucket is not up to date:")
        say_some([f"{url}: {why}" for url, why in report.upload_failures.items()], complain, 5)


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{number:,} {'excluded' if name == 'exclude' else name}" for name, number in counts.items())


def _shown(path: Path) -> str:
    return os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)
