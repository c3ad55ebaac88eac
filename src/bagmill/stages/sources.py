"""Looks at every robot's source, and sorts what is there by what a run would do with it."""

import os
import threading
import time
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from bagmill.captures.discovery import Found, Listing, list_source
from bagmill.captures.recording import Recording
from bagmill.project.load import Project
from bagmill.store.sightings import Sightings

ANSWER_WITHIN_S = 20


@dataclass
class SourceView:
    robot: str
    listing: Listing
    known: list[tuple[Found, str]] = field(default_factory=list)  # unchanged, with the capture's ID
    new: list[Found] = field(default_factory=list)
    waiting: list[Found] = field(default_factory=list)

    @property
    def problem(self) -> str | None:
        return f"{self.listing.errors[0]}. Check its `source`." if self.listing.errors else None


def look_at_sources(project: Project, sightings: Sightings) -> list[SourceView]:
    robots = project.settings.robots
    paths = {name: project.path(robot.source) for name, robot in robots.items()}
    answering, views = _answering(paths), []
    for name, robot in robots.items():
        silent = Listing(errors=[f"{paths[name]} does not answer within {ANSWER_WITHIN_S} s"])
        seen = sightings.captures.get(name, {})
        known = {capture: signature for capture, (signature, _) in seen.items()}
        look = partial(list_source, paths[name], project.store_path, known, had_bags=name in sightings.with_bags)
        view = SourceView(name, look() if name in answering else silent)
        if robot.exclude or robot.include != ("*",):
            view.listing.captures = [found for found in view.listing.captures if robot.takes(found.name)]
        settle_s = project.settings.settle_s if robot.settle_s is None else robot.settle_s
        for found in view.listing.captures:
            signature, capture_id = seen.get(found.name, ("", ""))
            if found.has(signature):
                view.known.append((found, capture_id))
            elif time.time() - found.modified_s >= settle_s or _was_closed(found):
                view.new.append(found)
            else:
                view.waiting.append(found)
        views.append(view)
    return views


def _answering(paths: dict[str, Path]) -> set[str]:
    """A dead network mount blocks whoever touches it, so each source is first touched from a thread."""
    threads = {
        name: threading.Thread(target=os.access, args=(path, os.R_OK), daemon=True) for name, path in paths.items()
    }
    for thread in threads.values():
        thread.start()
    deadline = time.monotonic() + ANSWER_WITHIN_S
    for thread in threads.values():
        thread.join(max(0, deadline - time.monotonic()))
    return {name for name, thread in threads.items() if not thread.is_alive()}


def _was_closed(found: Found) -> bool:
    try:
        with Recording(found.files) as recording:
            return recording.was_closed()
    except FileNotFoundError:
        return False
    except OSError:
        return True  # taking it will fail, and say why
