"""What only the whole fleet can tell of an episode: that it repeats another, or is unlike the rest of its task."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from bagmill.catalog.tables import Row
from bagmill.project.checks import Checks
from bagmill.quality.duplicates import Candidate, find_duplicates
from bagmill.quality.flags import KEPT_OUT, Finding
from bagmill.quality.measurements import Summaries
from bagmill.quality.outliers import LEAST_EPISODES, outlier_scores, traits
from bagmill.stages.rows import Entry
from bagmill.units import SECOND


@dataclass
class Comparison:
    """By the number of each entry. An entry's own row stays as it is, since exported files are made from that."""

    rows: list[Row]
    twins: dict[int, int] = field(default_factory=dict)  # of each duplicate, the one that stays in

    def add(self, number: int, finding: Finding) -> None:
        row = self.rows[number]
        row["flags"] = [*row["flags"], finding.flag]
        row["findings"] = json.dumps([*json.loads(row["findings"]), finding._asdict()])


def compare_episodes(entries: list[Entry], checks: Checks) -> Comparison:
    comparison = Comparison([entry.row.copy() for entry in entries])
    robots, tasks = defaultdict(list), defaultdict(list)
    for number, entry in enumerate(entries):
        if (row := entry.row)["status"] == "ok":
            # A set that was already in steps starts every episode at zero.
            if not entry.layout.is_stepped:
                robots[row["robot"]].append(number)
            if (task := row["task"] or row["instruction"]) and not row["partial"]:
                tasks[task, row["profile"], id(entry.layout)].append(number)
    for numbers in robots.values():
        _mark_duplicates(comparison, entries, numbers, checks)
    for numbers in _by_layout(entries, tasks):
        numbers = [each for each in numbers if each not in comparison.twins]
        if len(numbers) >= LEAST_EPISODES:
            _mark_outliers(comparison, entries, numbers, checks)
    return comparison


def _by_layout(entries: list[Entry], tasks: dict[tuple[str, str, int], list[int]]) -> Iterator[list[int]]:
    """Layouts were told apart by their objects, which is quick, but two objects may be equal."""
    groups: dict[object, list[int]] = defaultdict(list)
    for (task, profile, _), numbers in tasks.items():
        groups[task, profile, entries[numbers[0]].layout] += numbers
    yield from groups.values()


def _mark_duplicates(comparison: Comparison, entries: list[Entry], numbers: list[int], checks: Checks) -> None:
    def rank(number: int) -> tuple[bool, int, bool, bool, int]:
        """The one that stays is sound, came first, and has most to offer."""
        row = entries[number].row
        return (
            not is_sound[number],
            row["arrival"],
            row["partial"],
            row["task"] is row["success"] is None,
            -row["steps"],
        )

    wrong = set(KEPT_OUT)
    is_sound = {
        each: not entries[each].is_excluded and wrong.isdisjoint(entries[each].row["flags"]) for each in numbers
    }
    numbers, candidates = sorted(numbers, key=rank), []
    for number in numbers:
        row = comparison.rows[number]
        row["duplicate_share"], end_ns = 0.0, row["start_ns"] + entries[number].last_step_ns
        trace = entries[number].measured.trace
        candidates.append(
            Candidate(row["capture_id"], row["start_ns"], end_ns, row["log_start_ns"], trace, is_sound[number])
        )
    for index, found in find_duplicates(candidates, checks.duplicate_share).items():
        number, twin, share = numbers[index], entries[numbers[found.twin]], round(found.share, 4)
        row, source = comparison.rows[number], twin.layout.features[0].source
        row["duplicate_share"], comparison.twins[number] = share, numbers[found.twin]
        start_s, end_s = (round((each - row["start_ns"]) / SECOND, 4) for each in (found.start_ns, found.end_ns))
        detail = f"{share:.0%} of its moments are also in {twin.row['episode_id']} ({twin.state.title})."
        comparison.add(number, Finding("duplicate", source, start_s, end_s, share, detail))


def _mark_outliers(comparison: Comparison, entries: list[Entry], numbers: list[int], checks: Checks) -> None:
    layout, summaries = entries[numbers[0]].layout, Summaries.of([entries[each].measured for each in numbers])
    scores, which = outlier_scores(summaries, [entries[each].row["duration_s"] for each in numbers], layout)
    named = traits(layout)
    for number, score, trait in zip(numbers, scores.round(2).tolist(), which.tolist(), strict=True):
        row = comparison.rows[number]
        row["outlier_score"] = score
        if score > checks.outlier_score:
            source, name = named[trait]
            detail = f"Its {name} is {score:.0f} standard deviations from that of its task's other episodes."
            comparison.add(number, Finding("outlier", source, 0.0, round(row["duration_s"], 4), score, detail))
