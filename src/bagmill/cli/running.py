"""run, status, ui and view."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bagmill.cli.options import JsonOption, ProjectOption, open_mill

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
    _free_memory_at_once()
    mill = open_mill(project)
    report = mill.run(retry=retry, accept_loss=accept_loss)
    from bagmill.cli.attention import print_attention

    _summarize(report)
    print_attention(report, None if mill.root.resolve() == Path.cwd().resolve() else Path(_shown(mill.root)))
    if not report.ok:
        raise typer.Exit(1)


def _free_memory_at_once() -> None:
    """Polars' allocator would keep what is freed for a second or more, and so a fleet's table twice over."""
    # Read when polars is imported. A parent that imported it has left its default here, and the last setting counts.
    inherited = os.environ.get("_RJEM_MALLOC_CONF", "")
    os.environ["_RJEM_MALLOC_CONF"] = f"{inherited},dirty_decay_ms:0,muzzy_decay_ms:0".lstrip(",")


def _summarize(report: "Report") -> None:
    from bagmill.cli.output import complain, count, note, say, say_some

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
        if outcome.status == "failed":
            complain(f"The dataset {name} was not published: {outcome.reason}")
        elif outcome.path is None:
            say(f"Dataset {name}: " + (f"no episode is in it yet; {out}" if out else "no episode matches it yet"))
        else:
            size = f"{count(outcome.episodes, 'episode')}, {count(outcome.steps, 'step')}"
            size += "" if outcome.held_out is None else f"; {count(outcome.held_out, 'episode')} held out"
            say(f"Dataset {name}: {outcome.path.name} {outcome.status}, {size}{out and '; '}{out}", "bold")
            for each in outcome.folders:
                say(f"  {_shown(outcome.path / each)}")
            if name in report.uploads:
                say(f"  {report.uploads[name]}/")
    if report.upload_failures:
        complain("The bucket is not up to date:")
        say_some([f"{url}: {why}" for url, why in report.upload_failures.items()], complain, 5)


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{number:,} {'excluded' if name == 'exclude' else name}" for name, number in counts.items())


def _shown(path: Path) -> str:
    return os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)


def status(project: ProjectOption = None, json: JsonOption = False) -> None:
    """Say what is out of date, and why. Changes nothing."""
    from rich.filesize import decimal

    from bagmill.cli.output import count, print_json, say, say_some

    found = open_mill(project).status()
    if json:
        print_json({"up_to_date": found.up_to_date, **vars(found)})
        return
    sections = [(f"{count(len(found.new), 'new or changed file')} to archive and convert", found.new)]
    for each in found.stale:
        episodes = f"{count(each.episodes, 'episode')} of " if each.episodes else ""
        sections.append((f"{episodes}{count(len(each.captures), 'capture')} stale, because {each.why}", each.captures))
    sections += [
        (f"{count(len(found.waiting), 'capture')} still arriving", found.waiting),
        (f"{count(len(found.absent), 'capture')} lost", [f"{name}: {why}" for name, why in found.absent.items()]),
        (f"{count(len(found.failed), 'capture')} failed", [f"{name}: {why}" for name, why in found.failed.items()]),
        (
            f"{count(len(found.unreachable), 'robot')} cannot be reached",
            [f"{name}: {why}" for name, why in found.unreachable.items()],
        ),
    ]
    for heading, lines in (section for section in sections if section[1]):
        say(f"{heading}:", "bold")
        say_some(lines)
    if found.label_files:
        say(f"{count(found.label_files, 'capture')} with a new or changed label file.", "bold")
    if found.relabelled:
        say(f"{count(found.relabelled, 'episode')} with labels that the catalog does not show yet.", "bold")
    if found.reflagged:
        say(f"{count(found.reflagged, 'episode')} with flags that the catalog does not show yet.", "bold")
    for name, why in found.datasets.items():
        say(f"Dataset {name}: {why}")
    disk = f"The run needs roughly {decimal(found.bytes_needed)} of disk; {decimal(found.bytes_free)} is free."
    say("Everything is up to date." if found.up_to_date else disk)


def ui(project: ProjectOption = None, port: Annotated[int, typer.Option(min=1, max=65535)] = 3000) -> None:
    """Start Dagster's web UI on loopback. While it runs, new captures are ingested."""
    from bagmill.cli.output import say

    _free_memory_at_once()
    settings = open_mill(project).settings()
    from bagmill.pipelines.launch import serve

    serve(settings, port, lambda: say(f"Starting Dagster at http://127.0.0.1:{port} (Ctrl-C stops it)", "bold"))


def view(
    project: ProjectOption = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 3001,
) -> None:
    """Browse, play and label the episodes, in a web page on loopback."""
    from bagmill.cli.output import say
    from bagmill.viewer.server import serve

    serve(open_mill(project).settings(), port, lambda url: say(f"The viewer is at {url} (Ctrl-C stops it)", "bold"))
