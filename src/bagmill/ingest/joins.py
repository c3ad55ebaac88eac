"""Which archived bags are read as one capture, since one robot recorded them side by side.

Each bag keeps its own record. Joins follow from the bags and the profiles, so a bag that comes later, grows or is
excluded changes them, and nothing has to be undone.
"""

import hashlib
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

from bagmill.ingest.location import CaptureLocation
from bagmill.project.load import Project
from bagmill.project.mappings import STATIC_TRANSFORMS, CameraMapping
from bagmill.readers.messages.extent import Extent, pair_bags, read_extent
from bagmill.readers.names import same_topic
from bagmill.readers.reading import reported_topics
from bagmill.store.files import DamagedRecordError, read_sealed, sealed, write_if_changed
from bagmill.store.records import ID_LENGTH, Capture
from bagmill.store.store import Store


@dataclass(frozen=True, slots=True)
class JoinedCapture(Capture):
    """The bag with the state, and the files of its companions too. It has that bag's ID, and is never recorded."""

    bags: tuple[Capture, ...] = ()

    @classmethod
    def of(cls, bags: Sequence[Capture]) -> "JoinedCapture":
        digest = hashlib.sha256("".join(bag.sha256 for bag in bags).encode()).hexdigest()
        values = {attribute.name: getattr(bags[0], attribute.name) for attribute in fields(Capture) if attribute.init}
        values |= {"sha256": bags[0].id + digest[ID_LENGTH:], "files": tuple(f for bag in bags for f in bag.files)}
        return cls(**values, bags=tuple(bags))


def bags_of(capture: Capture) -> tuple[Capture, ...]:
    return capture.bags if isinstance(capture, JoinedCapture) else (capture,)


class Extents:
    """The times and topics of the bags that were opened for them, kept in extents.json."""

    def __init__(self, store: Store) -> None:
        self._path = Path(store.derived.root, "extents.json")

    @cached_property
    def by_id(self) -> dict[str, Extent | None]:
        try:
            kept = read_sealed(self._path)
        except (FileNotFoundError, DamagedRecordError):
            return {}
        topics = list(map(frozenset, kept["topics"]))
        return {
            key: Extent(row[0], row[1], row[2], topics[row[3]]) if row else None for key, row in kept["bags"].items()
        }

    def save(self, without: Container[str] = ()) -> None:
        """A fleet's bags have few lists of topics, so each is written once."""
        numbers, bags = dict[frozenset[str], int](), dict[str, Any]()
        for key, extent in sorted(self.by_id.items()):
            if key not in without:
                bags[key] = extent and [*extent[:3], numbers.setdefault(extent.topics, len(numbers))]
        write_if_changed(self._path, sealed({"topics": list(map(sorted, numbers)), "bags": bags}))


def extents_task(locations: dict[str, CaptureLocation]) -> dict[str, Extent | None]:
    extents = {}
    for key, files in locations.items():
        with suppress(OSError):  # the next run tries again
            extents[key] = read_extent(files.unfetched())
    return extents


@dataclass(frozen=True)
class Joins:
    """All by capture ID."""

    joined: dict[str, JoinedCapture] = field(default_factory=dict)  # by its leader
    leaders: dict[str, list[Capture]] = field(default_factory=lambda: defaultdict(list))  # by companion
    # By leader, the companions that lie mostly within it. Their labels are its labels.
    own: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    rivals: dict[str, tuple[Capture, Capture]] = field(default_factory=dict)  # of a bag that stays alone


def find_joins(project: Project, bags: Iterable[Capture], extents: Extents) -> Joins:
    """`bags` are the current ones. Those that have a profile's first state lead."""
    joins, by_robot = Joins(), defaultdict[str, dict[str, Extent]](dict)
    by_id = {bag.id: bag for bag in bags}
    for bag in by_id.values() if len(by_id) > 1 else ():
        if (extent := extents.by_id.get(bag.id)) and bag.robot in project.settings.robots:
            by_robot[bag.robot][bag.id] = extent
    for robot, known in by_robot.items():
        states, wanted = _topics_of(project, robot)
        others = {key: extent for key, extent in known.items() if states.isdisjoint(extent.topics)}
        pairing = pair_bags({key: extent for key, extent in known.items() if key not in others}, others, wanted)
        joins.rivals.update({key: (by_id[one], by_id[other]) for key, (one, other) in pairing.rivals.items()})
        for leader, companions in pairing.companions.items():
            joins.joined[leader] = JoinedCapture.of([by_id[key] for key in (leader, *companions)])
            for key in companions:
                joins.leaders[key].append(by_id[leader])
    for key, leaders in joins.leaders.items():
        known = by_robot[by_id[key].robot]
        for capture in leaders:
            if len(leaders) == 1 or 2 * known[key].shared_ns(known[capture.id]) > known[key].shared_ns(known[key]):
                joins.own[capture.id].append(key)
    return joins


def _topics_of(project: Project, robot: str) -> tuple[set[str], set[str]]:
    """Of a robot's profiles: the topics of the first state, and all that are read. Any recorder has /tf_static."""
    states, wanted = set[str](), set[str]()
    for profile in (project.settings.profiles[entry.name] for entry in project.settings.robots[robot].profile):
        states.update(next(iter(profile.state.values())).topics)
        for _, mapping in profile.mappings():
            wanted.update(mapping.topics)
            wanted.update([mapping.camera_info] if isinstance(mapping, CameraMapping) and mapping.camera_info else ())
        wanted.update(topic for report in reported_topics(profile).values() for topic in report.topic)
    return set(map(same_topic, states)) - {STATIC_TRANSFORMS}, set(map(same_topic, wanted)) - {STATIC_TRANSFORMS}
