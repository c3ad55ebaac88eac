"""Tells a webhook of each trouble once, and again only after it was over."""

import logging
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Literal

import requests
from filelock import FileLock

from bagmill.ingest.capture_index import CaptureIndex
from bagmill.model.units import SECOND, to_datetime
from bagmill.project.load import Project, load_notify
from bagmill.project.notify import Webhook
from bagmill.report import Report
from bagmill.store.files import DamagedRecordError, make_folder, read_sealed, sealed, write_whole
from bagmill.store.store import Store

Kind = Literal["capture_failed", "dataset_failed", "run_failed", "project_broken", "robot_quiet"]

_WORDS = {
    "capture_failed": "The capture {} failed",
    "dataset_failed": "The dataset {} was not published",
    "run_failed": "A run of {} failed",
    "project_broken": "The project file of {} is wrong, so nothing is ingested",
    "robot_quiet": "The robot {} has gone quiet",
}
_MOST_LINES, _MOST_EVENTS, _LONGEST_REASON = 10, 200, 1000
_ANSWER_WITHIN_S = 10
# Chat services read these as links and mentions, and a capture may have any name.
_AS_TEXT = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "@\u200b", "[": "[\u200b", "]": "]\u200b"})


@dataclass
class _State:
    """What has been told. It is disposable: without it, what is still wrong is told once more."""

    standing: dict[str, dict[str, str]] = field(default_factory=dict)  # by kind and subject, the reason
    heard_s: dict[str, float] = field(default_factory=dict)  # by robot: its last capture, or else when it was added
    unsent: list[dict[str, str]] = field(default_factory=list)
    untold: int = 0  # events beyond those


class Notices:
    def __init__(self, name: str, webhook: Webhook, state: _State) -> None:
        self._name, self._webhook, self._state = name, webhook, state

    def note(self, kind: Kind, troubles: Mapping[str, str]) -> None:
        """`troubles` are all that there are of this kind now. Those that are new will be sent."""
        state, before = self._state, self._state.standing.get(kind, {})
        state.unsent += [
            {"kind": kind, "subject": subject, "reason": reason[:_LONGEST_REASON]}
            for subject, reason in troubles.items()
            if subject not in before or _gist(before[subject]) != _gist(reason)
        ]
        state.untold += len(state.unsent[_MOST_EVENTS:])
        state.unsent, state.standing[kind] = state.unsent[-_MOST_EVENTS:], dict(troubles)

    def note_whole(self, kind: Kind, reason: str | None) -> None:
        self.note(kind, {self._name: reason} if reason else {})

    def note_run(self, report: Report, index: CaptureIndex) -> None:
        heard = self._state.heard_s
        self.note("capture_failed", report.failures)
        failed = {name: outcome.reason for name, outcome in report.datasets.items() if outcome.reason}
        self.note("dataset_failed", failed | report.upload_failures)
        latest: dict[str, str] = {}
        for capture in index.records.captures.values():
            latest[capture.robot] = max(capture.archived_at, latest.get(capture.robot, ""))
        heard.update({robot: datetime.fromisoformat(at).timestamp() for robot, at in latest.items()})
        self.note_silences(index.project)

    def note_silences(self, project: Project) -> None:
        now_s, quiet = time.time(), {}
        heard = self._state.heard_s = {name: self._state.heard_s.get(name, now_s) for name in project.settings.robots}
        for robot, at_s in heard.items():
            if now_s - at_s > self._webhook.quiet_after_s:
                quiet[robot] = f"no capture has come from it since {to_datetime(int(at_s * SECOND)):%F %T} UTC."
        self.note("robot_quiet", quiet)

    def send(self) -> None:
        events, untold = self._state.unsent, self._state.untold
        if not events:
            return
        lines = [
            f"{_WORDS[event['kind']].format(event['subject'])}: {event['reason']}" for event in events[:_MOST_LINES]
        ]
        if more := len(events[_MOST_LINES:]) + untold:
            lines.append(f"There are {more} more.")
        text = "\n".join([f"bagmill, project {self._name}:", *lines]).translate(_AS_TEXT)
        if problem := self._post({"text": text, "project": self._name, "events": events, "more": untold}):
            logging.getLogger("bagmill").warning(f"The `notify` webhook was not told ({problem}). It is tried again.")
        else:
            self._state.unsent, self._state.untold = [], 0

    def _post(self, body: object) -> str | None:
        if not (address := self._webhook.address):
            return f"the variable {self._webhook.url_env} is not set"
        try:
            # A redirect would turn it into a GET, which loses the message.
            # The answer's body is not read, since it may never end.
            with requests.post(address, json=body, timeout=_ANSWER_WITHIN_S, allow_redirects=False, stream=True) as got:
                status = got.status_code
        except (OSError, ValueError) as error:  # urllib3 raises the second for a malformed host
            return type(error).__name__  # its text has the URL
        return f"it answered {status}" if status >= 300 else None


def _gist(reason: str) -> str:
    """A reason without what differs at each try, such as a scratch folder's name or the disk's free space."""
    return re.sub(r"[0-9a-f]{32}|\d[\d.,]*(?: [kMGT]B| bytes)?", "", reason)


@contextmanager
def notices(root: Path) -> Iterator[Notices | None]:
    """Gives None if the project has no webhook. At the end, what was noted is sent, with what could not be before."""
    store_path, webhook = load_notify(root)
    if webhook is None or not (store := Store(store_path)).format_file.exists():
        yield None
        return
    path = Path(store.derived.root, "notices.json")
    make_folder(path.parent)
    with FileLock(path.with_suffix(".lock")):
        try:
            state = _State(**read_sealed(path))
        except (FileNotFoundError, DamagedRecordError):
            state = _State()
        before = asdict(state)
        yield (told := Notices(root.name, webhook, state))
        # First, since a full disk is among the things to tell of.
        told.send()
        if asdict(state) != before:
            write_whole(path, sealed(asdict(state)))


def tell(project: Project, note: Callable[[Notices], None]) -> None:
    """A disk that is too full to keep what was told fails no run."""
    if project.settings.notify:
        with suppress(OSError), notices(project.root) as told:
            if told:
                note(told)
