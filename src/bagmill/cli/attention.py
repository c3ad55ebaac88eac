"""The end of `bagmill run`: what needs attention, in a few lines however large the store is."""

import shlex
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from bagmill.catalog.summary import LeftOut
from bagmill.cli.output import count, say
from bagmill.errors import listed
from bagmill.quality.flags import NOTES
from bagmill.report import Report

_MOST_LINES, _MOST_NAMES, _LONGEST_REASON = 5, 3, 600

Section = tuple[str, list[str]]  # a heading, and the lines under it


def print_attention(report: Report, project: Path | None) -> None:
    """`project` is the folder that a command must be given, if any."""
    option = f" --project {shlex.quote(str(project))}" if project else ""
    sections = [
        *_left_out(report, option),
        *_ignored(report, option),
        *_credentials(report),
        *_datasets(report),
        *_late_cameras(report, option),
        *_rig_changes(report),
        *_guesses(report),
        *_gone(report),
    ]
    if sections:
        say("\nNeeds attention:", "bold yellow")
    for heading, lines in sections:
        say(f"  {heading}")
        for line in lines:
            say(f"    {line}")


def _capped(lines: list[str]) -> list[str]:
    return lines if len(lines) <= _MOST_LINES else [*lines[:_MOST_LINES], f"and {len(lines) - _MOST_LINES:,} more"]


def _by_reason(reasons: list[tuple[str, str]]) -> list[str]:
    """A line for each reason, with some of the names that have it."""
    groups = defaultdict(list)
    for name, reason in reasons:
        groups[reason].append(name)
    shown, others = list(groups.items())[:_MOST_LINES], list(groups.values())[_MOST_LINES:]
    lines = [
        f"{listed(names, _MOST_NAMES)}: {reason[:_LONGEST_REASON]}{'…' * (len(reason) > _LONGEST_REASON)}"
        for reason, names in shown
    ]
    return lines + [f"and {sum(map(len, others)):,} more"] * bool(others)


def _named(episodes: list[LeftOut]) -> list[str]:
    return _by_reason([(f"{episode.capture} ({episode.episode_id})", episode.reason) for episode in episodes])


def _left_out(report: Report, option: str) -> Iterator[Section]:
    alike = defaultdict(list)  # datasets that differ only in their formats or actions keep the same episodes out
    for name, outcome in report.datasets.items():
        alike[tuple(outcome.left_out)].append(name)
    for episodes, names in alike.items():
        if episodes:
            where = f" (`bagmill status --json{option}` lists all)" * (len(episodes) > _MOST_NAMES)
            yield f"{count(len(episodes), 'episode')} kept out of {listed(names)}{where}:", _named(list(episodes))
    if rejections := report.rejections:
        where = f" (`bagmill episodes --where \"status = 'rejected'\"{option}` lists all)"
        yield (
            f"{count(len(rejections), 'episode')} rejected{where * (len(rejections) > _MOST_NAMES)}:",
            _named(rejections),
        )
    if losses := report.losses:
        where = f" (`bagmill episodes --where partial{option}` lists all)" * (len(losses) > _MOST_NAMES)
        yield f"{count(len(losses), 'episode')} with some of the demonstration lost{where}:", _named(losses)


def _ignored(report: Report, option: str) -> Iterator[Section]:
    if report.ignored:
        where = f"`bagmill captures --status ignored{option}` lists all"
        yield f"{count(len(report.ignored), 'file')} ignored ({where}):", _by_reason(list(report.ignored.items()))
    if report.unmatched:
        yield (
            f"Patterns that match no capture or folder (`bagmill captures{option}` has the names):",
            _capped(report.unmatched),
        )


def _credentials(report: Report) -> Iterator[Section]:
    if report.credentials:
        yield "Credentials that were not published:", _by_reason(list(report.credentials.items()))


def _datasets(report: Report) -> Iterator[Section]:
    checks = defaultdict(list)
    for name, outcome in report.datasets.items():
        if outcome.episodes and outcome.held_out == outcome.episodes and outcome.status != "failed":
            yield (
                f"Every episode of {name} is held out, so there is none to train on. Record more, or lower `valid`.",
                [],
            )
        if outcome.episodes and outcome.held_out == 0 and outcome.status != "failed":
            yield f"No episode of {name} is held out, although it has `valid`. Record more, or change `valid`.", []
        for check, detail in outcome.failed_checks.items():
            checks[f"{check}. {detail}"].append(name)
    if checks:
        lines = [f"{listed(names, _MOST_NAMES)}: {failure}" for failure, names in checks.items()]
        yield "Dataset checks that failed (`bagmill lineage DATASET` has each one's):", _capped(lines)


def _late_cameras(report: Report, option: str) -> Iterator[Section]:
    lines = [
        f"{late.robot}, {late.camera}: {round(late.latency_s * 1000):+d} ms in {count(late.episodes, 'episode')}. "
        f"To correct it: bagmill latency --robot {late.robot} --write{option}"
        for late in report.late_cameras
    ]
    if lines:
        yield "Camera latency, against the joints:", _capped(lines)


def _rig_changes(report: Report) -> Iterator[Section]:
    if report.rig_changes:
        yield (
            "Takes that differ from the rest (give them a profile of their own, or label them exclude=true):",
            _named(report.rig_changes),
        )


def _guesses(report: Report) -> Iterator[Section]:
    noted = {flag: number for flag, number in report.flagged.items() if flag in NOTES}
    lines = [f"{flag}, in {count(number, 'episode')}: {NOTES[flag]}" for flag, number in noted.items()]
    lines += [
        f"Where the label `{name}` is true or false, it is taken for `{verdict}`."
        for name, verdict in report.misspelt.items()
    ]
    if lines:
        yield "Guesses:", lines


def _gone(report: Report) -> Iterator[Section]:
    if names := list(dict.fromkeys(name for outcome in report.datasets.values() for name in outcome.gone)):
        heading = f"No longer in their source, but archived and still published: {count(len(names), 'capture')}."
        yield heading, [f"{listed(names, _MOST_NAMES)}. To take one out of the datasets, label it exclude=true."]
