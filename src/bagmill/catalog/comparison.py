"""Compares episodes with each other, to find duplicates, frozen cameras, outliers and changes to a rig."""

import json
import re
from collections import defaultdict

import polars as pl

from bagmill.catalog.rig_changes import differing_grippers, swapped_cameras
from bagmill.catalog.schema import COMPARED_COLUMNS
from bagmill.model.episode import EpisodeSchema
from bagmill.model.units import SECOND
from bagmill.quality.copies import Take, find_copies
from bagmill.quality.duplicates import Candidate, find_duplicates
from bagmill.quality.flags import Finding
from bagmill.quality.measurements import Measurements, Summaries
from bagmill.quality.outliers import LEAST_EPISODES, outlier_scores, traits
from bagmill.quality.registry import Checks

_IN_SET = re.compile(r"(^|/)(\w+/\d{5}/\d+|[^/]+)$")  # of a capture's name; RLDS has a split and a shard in it
# Of duplicates that are equally sound, the one that stays came first, and has most to offer.
_RANK = ["arrival", "partial", pl.col("task").is_null() & pl.col("success").is_null(), -pl.col("steps")]


class Comparison:
    """Findings by row number. The rows themselves stay as they are, since exported files are made from them."""

    def __init__(self, row_cache: pl.DataFrame, schemas: list[EpisodeSchema], checks: Checks) -> None:
        self._rows, self._schemas, self._thresholds = row_cache, schemas, checks.thresholds
        is_flagged = pl.any_horizontal(pl.col("flags").list.contains(flag) for flag in checks.kept_out)
        self._is_sound = ~pl.col("_is_excluded") & ~is_flagged
        self._columns: dict[str, list[float | None]] = {name: [None] * len(row_cache) for name in COMPARED_COLUMNS}
        self.findings: dict[int, list[Finding]] = defaultdict(list)
        self.twins: dict[int, int] = {}  # of each duplicate, the one that stays in
        self.repeats: dict[int, int] = {}  # the same for takes that one set holds twice, as it may on purpose
        robots, tasks, stepped = defaultdict[str, list[int]](list), defaultdict(list), list[int]()
        shapes = _shapes(schemas)
        usable = row_cache.lazy().with_row_index("_row").filter(status="ok")
        rows = usable.select("_row", "robot", "profile", pl.coalesce("task", "instruction"), "partial").collect()
        for number, robot, profile, task, is_partial in rows.iter_rows():
            # A set that was already in steps starts every episode at zero.
            (stepped if schemas[number].is_stepped else robots[robot]).append(number)
            if task and not is_partial:
                tasks[task, profile, shapes[id(schemas[number])]].append(number)
        self._mark_frozen(usable)
        for numbers in robots.values():
            self._mark_duplicates(numbers)
        self._mark_copies(stepped)
        self._mark_differing_twins()
        for numbers in tasks.values():
            numbers = [number for number in numbers if number not in self.twins]
            if len(numbers) >= LEAST_EPISODES:
                self._mark_outliers(numbers)
        for number, finding in (*swapped_cameras(usable, schemas, self.title), *differing_grippers(usable, schemas)):
            self.findings[number].append(finding)

    def applied(self) -> pl.DataFrame:
        """The rows, with the flags, findings and columns that the comparison adds."""
        table = self._rows.with_columns(pl.Series(name, values, pl.Float64) for name, values in self._columns.items())
        if not self.findings:
            return table
        flags, findings = table["flags"].list.join(" ").to_list(), table["findings"].to_list()
        for number, found in self.findings.items():
            flags[number] = " ".join(dict.fromkeys([*flags[number].split(), *(finding.flag for finding in found)]))
            findings[number] = json.dumps([*json.loads(findings[number]), *(finding._asdict() for finding in found)])
        return table.with_columns(flags=pl.Series(flags).str.extract_all(r"\S+"), findings=pl.Series(findings))

    def _mark_frozen(self, usable: pl.LazyFrame) -> None:
        """A picture that never changes may be a sound simulator's, but not if that camera is live in other takes."""
        columns = "_row", "robot", "camera_ids", "flags", "findings"
        still = usable.filter(pl.col("flags").list.contains("still_camera")).select(columns).collect()
        if still.is_empty():
            return
        live: dict[tuple[str, str, str], int] = {}
        others = usable.filter(
            pl.col("robot").is_in(still["robot"].implode()), ~pl.col("flags").list.contains("no_motion")
        )
        for number, robot, cameras, _, findings in others.select(columns).collect().iter_rows():
            dead = {
                finding["source"]
                for finding in json.loads(findings)
                if finding["flag"] in ("still_camera", "dark_camera")
            }
            live |= {
                (robot, cameras, camera.signal): number
                for camera in self._schemas[number].cameras
                if camera.signal not in dead
            }
        for number, robot, cameras, _, findings in still.iter_rows():
            for finding in (
                Finding(**finding) for finding in json.loads(findings) if finding["flag"] == "still_camera"
            ):
                other = live.get((robot, cameras, finding.source or ""))
                if other is not None and finding.end_s > self._thresholds["frozen_s"]:
                    detail = f"The picture never changes, but the same camera is live in {self.title(other)}."
                    self.findings[number].append(finding._replace(flag="frozen_camera", detail=detail))

    def title(self, number: int) -> str:
        episode_id, robot, name = (self._rows[number, column] for column in ("episode_id", "robot", "capture_name"))
        return f"{episode_id} ({robot}/{name})"

    def _ranked(self, numbers: list[int]) -> pl.DataFrame:
        ranks = self._rows["flags", "_is_excluded", "arrival", "partial", "task", "success", "steps"][numbers]
        # A take whose camera is frozen gives way, as an excluded one does.
        is_frozen = pl.Series([number in self.findings for number in numbers], dtype=pl.Boolean)
        ranks = ranks.with_columns(
            _row=pl.Series(numbers, dtype=pl.Int64), _is_excluded=ranks["_is_excluded"] | is_frozen
        )
        return ranks.sort([~self._is_sound, *_RANK], maintain_order=True)

    def _mark_copies(self, numbers: list[int]) -> None:
        numbers, shares = self._ranked(numbers)["_row"].to_list(), self._columns["duplicate_share"]
        for number in numbers:
            shares[number] = 0.0
        rows = self._rows["_trace", "capture_id", "robot", "capture_name", "steps"][numbers].iter_rows()
        takes = [
            Take(trace, capture_id, (robot, _IN_SET.sub("", name)), steps)
            for trace, capture_id, robot, name, steps in rows
        ]
        for index, found in find_copies(takes).items():
            number, twin, share = numbers[index], numbers[found.twin], round(found.share, 4)
            if takes[index].set == takes[found.twin].set:
                self.repeats[number] = twin
                continue
            shares[number] = share
            if share > self._thresholds["duplicate_share"]:
                self.twins[number], end_s = twin, round(self._rows[number, "duration_s"], 4)
                detail = f"Its rows are also those of {self.title(twin)}."
                source = self._schemas[number].features[0].signal
                self.findings[number].append(Finding("duplicate", source, 0.0, end_s, share, detail))

    def _mark_duplicates(self, numbers: list[int]) -> None:
        row_cache, shares, ranked = self._rows, self._columns["duplicate_share"], self._ranked(numbers)
        numbers, candidates = ranked["_row"].to_list(), []
        rows = row_cache["capture_id", "start_ns", "steps", "log_start_ns", "_trace"][numbers].iter_rows()
        for number, is_sound, row in zip(numbers, ranked.select(self._is_sound).to_series(), rows, strict=True):
            capture_id, start_ns, steps, log_start_ns, trace = row
            shares[number], end_ns = 0.0, start_ns + _last_step_ns(steps, self._schemas[number])
            candidates.append(Candidate(capture_id, start_ns, end_ns, log_start_ns, trace, is_sound))
        for index, found in find_duplicates(candidates, self._thresholds["duplicate_share"]).items():
            number, twin, share = numbers[index], numbers[found.twin], round(found.share, 4)
            shares[number], self.twins[number] = share, twin
            first_ns, source = candidates[index].start_ns, self._schemas[twin].features[0].signal
            start_s, end_s = (round((time_ns - first_ns) / SECOND, 4) for time_ns in (found.start_ns, found.end_ns))
            detail = f"{share:.0%} of its moments are also in {self.title(twin)}."
            self.findings[number].append(Finding("duplicate", source, start_s, end_s, share, detail))

    def _mark_differing_twins(self) -> None:
        """A take that was excluded or corrected must not come back unseen through its copy."""
        labels = self._rows["_is_excluded", "success", "task"]
        for number, twin in self.twins.items():
            pairs = zip(labels.row(number), labels.row(twin), strict=True)
            if not labels[twin, 0] and any(ours is not None and ours != theirs for ours, theirs in pairs):
                detail = f"Its duplicate {self.title(number)} has another `exclude`, `success` or task."
                end_s = round(self._rows[twin, "duration_s"], 4)
                self.findings[twin].append(Finding("twin_differs", None, 0.0, end_s, None, detail))

    def _mark_outliers(self, numbers: list[int]) -> None:
        schema, durations_s = self._schemas[numbers[0]], self._rows["duration_s"].gather(numbers).to_list()
        scores, which = outlier_scores(summaries_of(self._rows, numbers), durations_s, schema)
        named = traits(schema)
        for number, score, trait, duration_s in zip(
            numbers, scores.round(2).tolist(), which.tolist(), durations_s, strict=True
        ):
            self._columns["outlier_score"][number] = score
            if score > self._thresholds["outlier_score"]:
                source, name = named[trait]
                detail = f"Its {name} is {score:.0f} standard deviations from that of its task's other episodes."
                self.findings[number].append(Finding("outlier", source, 0.0, round(duration_s, 4), score, detail))


def _shapes(schemas: list[EpisodeSchema]) -> dict[int, int]:
    """By the `id` of each schema, a number that it shares with those that differ only in their annotations."""
    numbers: dict[EpisodeSchema, int] = {}
    distinct = {id(schema): schema for schema in schemas}.items()
    return {key: numbers.setdefault(schema.shape, len(numbers)) for key, schema in distinct}


def summaries_of(row_cache: pl.DataFrame, numbers: list[int]) -> Summaries:
    return Summaries.of([Measurements({}, "", summary, "") for summary in row_cache["_summary"].gather(numbers)])


def _last_step_ns(steps: int, schema: EpisodeSchema) -> int:
    """The time from an episode's first step to its last, rounded as on the grid."""
    count, seconds = schema.rate.as_integer_ratio()
    return (2 * (steps - 1) * SECOND * seconds + count) // (2 * count)
