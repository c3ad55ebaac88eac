"""Joins the bags of a source that were recorded side by side, before any profile says which topics matter."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations

from bagmill.readers.datasets.episode_ref import ReaderInput, files_in
from bagmill.readers.discovery.entries import SourceEntry, joined
from bagmill.readers.messages.extent import Extent, pair_bags, read_extent
from bagmill.readers.messages.joined import JoinedBags
from bagmill.readers.names import SUFFIXES

_ANY_RECORDER = re.compile(
    r".*/(tf|tf_static|clock|rosout(_agg)?|diagnostics(_agg)?|parameter_events|robot_description)|/events/.*"
)
_SAMPLED = 40


@dataclass(frozen=True, slots=True)
class JoinedEntry(SourceEntry):
    bags: tuple[SourceEntry, ...] = ()

    @property
    def files(self) -> ReaderInput:
        return JoinedBags([files_in(bag.files) for bag in self.bags])


def join_side_by_side(entries: Sequence[SourceEntry]) -> list[SourceEntry]:
    """The entries, with such bags as one. Of two kinds of bag, the one with more messages leads."""
    bags = {entry.name: entry for entry in entries if not entry.in_set and entry.paths[0].lower().endswith(SUFFIXES)}
    names, ends = list(bags), _SAMPLED // 4
    sampled = _extents(bags, [*names[:ends], *names[:: len(names) // _SAMPLED + 1]] if len(names) > 1 else [])
    kinds = {extent.topics for extent in sampled.values()}
    if not any(one.isdisjoint(other) for one, other in combinations(kinds, 2)):
        return list(entries)
    left = sampled | _extents(bags, [name for name in bags if name not in sampled])
    messages, counts = Counter[frozenset[str]](), Counter(extent.topics for extent in left.values())
    for extent in left.values():
        messages[extent.topics] += extent.messages
    wanted, whole, taken = frozenset[str]().union(*counts), dict[str, SourceEntry](), set[str]()
    for kind in sorted(counts, key=lambda topics: (-counts[topics], -messages[topics])):
        leaders = {name: extent for name, extent in left.items() if extent.topics == kind and name not in taken}
        left = {name: extent for name, extent in left.items() if name not in leaders}
        for name, companions in pair_bags(leaders, left, wanted).companions.items():
            parts = [bags[part] for part in (name, *companions)]
            entry = joined(name, parts)
            whole[name] = JoinedEntry(
                name, entry.paths, entry.signature, entry.modified_s, entry.size, bags=tuple(parts)
            )
            taken.update(companions)
    return [whole.get(entry.name, entry) for entry in entries if entry.name not in taken]


def _extents(bags: dict[str, SourceEntry], names: list[str]) -> dict[str, Extent]:
    extents = {}
    for name in dict.fromkeys(names):
        with suppress(OSError):
            if extent := read_extent(bags[name].files):
                own = frozenset(topic for topic in extent.topics if not _ANY_RECORDER.fullmatch(topic))
                extents[name] = extent._replace(topics=own)
    return extents
