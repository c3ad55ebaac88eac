"""Collects what label files and `bagmill label` have said of each capture, and of those that it superseded."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from heapq import merge
from itertools import chain

from bagmill.ingest.labels.parsing import emptied, shown_problem
from bagmill.ingest.labels.precedence import in_force, settled_labels
from bagmill.model.labels import RECORDED_AT, label_name
from bagmill.model.spans import Span, cuts_in_force, painted
from bagmill.project.named_files import is_blank
from bagmill.readers.datasets.episode_ref import HDF5_SUFFIXES
from bagmill.store.records import Capture, LabelEntry, Records, Sidecar


class GivenLabels:
    """Each method takes the ID of a current capture."""

    def __init__(
        self, records: Records, successors: dict[str, str], companions: Mapping[str, list[str]] | None = None
    ) -> None:
        """`companions` are, by capture, the bags that were recorded beside it. What is said of them holds for it."""
        self._records, self._successors, self._companions = records, successors, companions or {}
        leaders = {companion: leader for leader, bags in self._companions.items() for companion in bags}
        self._entries: dict[str, list[LabelEntry]] = defaultdict(list)
        for entry in records.labels:
            current = successors.get(entry.capture_id, entry.capture_id)
            self._entries[leaders.get(current, current)].append(entry)
        self._earlier_forms: dict[str, list[str]] = defaultdict(list)
        for earlier, current in successors.items():
            self._earlier_forms[current].append(earlier)

    def entries(self, capture_id: str) -> list[LabelEntry]:
        """What `bagmill label` has said, oldest first, with what was undone since."""
        return self._entries.get(capture_id, [])

    def cuts(self, capture_id: str) -> tuple[Span, ...]:
        """The cuts and splits in force, by their positions."""
        if capture_id not in self._entries:
            return ()
        return cuts_in_force(span for span in self._spans(capture_id) if span.shapes)

    def annotations(self, capture_id: str) -> list[Span]:
        """The other span labels in force, by their positions."""
        return painted(span for span in self._spans(capture_id) if not span.shapes)

    def _spans(self, capture_id: str) -> Iterator[Span]:
        for entry in in_force(self.entries(capture_id)):
            if entry.seconds and entry.positions:
                yield from (Span(name, value, *entry.positions) for name, value in entry.labels.items())

    def _of_episodes(self, capture_id: str) -> list[LabelEntry]:
        return [entry for entry in in_force(self.entries(capture_id)) if not entry.seconds]

    def dates(self, capture_id: str) -> bool:
        """Whether the capture was ever given a `recorded_at`."""
        return capture_id in self._dated

    @cached_property
    def _dated(self) -> set[str]:
        given: Iterable[LabelEntry | Sidecar] = chain(self._records.labels, *self._records.sidecars.values())
        ids = (record.capture_id for record in given if RECORDED_AT in map(label_name, record.labels))
        return {self._successors.get(capture_id, capture_id) for capture_id in ids}

    def history(self, capture_id: str) -> list[Sidecar]:
        """Each recorded state of the capture's label files, oldest first."""
        history = self._records.sidecars.get(capture_id, [])
        for form in self._earlier_forms.get(capture_id, ()):
            history = list(merge(self._records.sidecars.get(form, ()), history, key=lambda sidecar: sidecar.at))
        return [_checked(sidecar) for sidecar in history]

    def sidecar(self, capture_id: str) -> Sidecar | None:
        """The capture's label file, over those of the bags that were recorded beside it."""
        if not self._records.sidecars:
            return None
        sidecars = list(filter(None, map(self.own_sidecar, (*self._companions.get(capture_id, ()), capture_id))))
        if len(sidecars) < 2:
            return sidecars[0] if sidecars else None
        labels = {name: value for sidecar in sidecars for name, value in sidecar.labels.items()}
        return next((sidecar for sidecar in sidecars if sidecar.problem), replace(sidecars[-1], labels=labels))

    def own_sidecar(self, capture_id: str) -> Sidecar | None:
        """The latest label file. A broken one gives way to the last sound one once a person has set its verdicts."""
        history = self.history(capture_id)
        if history and history[-1].problem:
            since = (entry for entry in self._of_episodes(capture_id) if entry.at >= history[-1].at)
            if {name for entry in since for name in settled_labels(entry.labels)[0]} >= {*_verdicts(history[-1])}:
                history = [sidecar for sidecar in history if not sidecar.problem]
        return history[-1] if history else None

    def problem(self, capture_id: str) -> str | None:
        if not (sidecar := self.sidecar(capture_id)) or not sidecar.problem:
            return None
        names = " and ".join(f"`{name}`" for name in _verdicts(sidecar))
        return (
            f"its label file cannot be used: {shown_problem(sidecar.problem)} "
            f"Mend or remove it, or set {names} with `bagmill label`."
        )

    def filed_at(self, capture_id: str) -> dict[str, str]:
        """When the label file first gave each label its present value. Empty unless a label was cleared."""
        since: dict[str, tuple[object, str]] = {}
        if capture_id in self._entries and any(
            None in entry.labels.values() for entry in self._of_episodes(capture_id)
        ):
            for sidecar in (sidecar for sidecar in self.history(capture_id) if not sidecar.problem):
                since = {
                    name: since[name] if name in since and since[name][0] == value else (value, sidecar.at)
                    for name, value in settled_labels(sidecar.labels)[0].items()
                }
        return {name: at for name, (_, at) in since.items()}

    def shares_label_file(self, capture: Capture) -> bool:
        """Whether the capture is one of several episodes in an HDF5 file."""
        name = capture.arrays["set"] if capture.arrays else ""
        return name != capture.name and name.lower().endswith(HDF5_SUFFIXES) and self._sizes[capture.robot, name] > 1

    @cached_property
    def _sizes(self) -> Counter[tuple[str, str]]:
        current = (capture for capture in self._records.captures.values() if capture.id not in self._successors)
        return Counter((capture.robot, capture.arrays["set"]) for capture in current if capture.arrays)


def _checked(sidecar: Sidecar) -> Sidecar:
    """Release 0.1.0 recorded an empty YAML file as a sound one."""
    if sidecar.labels or sidecar.problem:
        return sidecar
    blank = next((name for name, text in sidecar.files.items() if is_blank(text.encode("latin-1"))), None)
    return replace(sidecar, problem=emptied(blank)) if blank else sidecar


def _verdicts(broken: Sidecar) -> list[str]:
    """Which of `success` and `exclude` a broken label file may have been meant to set."""
    text = " ".join([broken.problem or "", *broken.files.values()]).replace("\0", "").lower()
    return [name for name in ("success", "exclude") if re.search(rf"{name}[\"']? *(:| is )", text)] or ["success"]
