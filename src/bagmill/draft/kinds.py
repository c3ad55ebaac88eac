"""Sorts a folder's captures into kinds that one profile can convert."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from bagmill.draft.guess_profile import guess_profile
from bagmill.draft.overview import take_overview
from bagmill.errors import CaptureError
from bagmill.project.patterns import matches
from bagmill.readers.discovery.entries import SourceEntry
from bagmill.readers.names import stem

EXAMINED_CAPTURES = 300
_GLANCED_BYTES = 64 << 20  # of a larger capture, only the beginning is looked at

Traits = frozenset[tuple[object, ...]]


@dataclass
class Kind:
    traits: Traits  # empty for captures with nothing to convert
    captures: list[SourceEntry] = field(default_factory=list)
    patterns: list[str] = field(default_factory=list)  # empty for the commonest kind, which takes all the rest


def sort_into_kinds(captures: list[SourceEntry], definitions: Mapping[str, str]) -> list[Kind]:
    """The commonest comes first, and has whatever was not examined or cannot be read."""
    examined = {found.name: _traits(found, definitions) for found in _spread(captures)} if len(captures) > 1 else {}
    whole = {traits for traits, is_damaged in filter(None, examined.values()) if not is_damaged}
    groups: dict[Traits, list[SourceEntry]] = defaultdict(list)
    for found in captures:
        if seen := examined.get(found.name):
            # A cut file may lack what it would have had.
            traits, is_damaged = seen
            groups[next((each for each in whole if is_damaged and traits < each), traits)].append(found)
    kinds = sorted((Kind(*group) for group in groups.items()), key=lambda kind: (not kind.traits, -len(kind.captures)))
    first, *others = kinds or [Kind(frozenset())]
    for kind in others:
        kind.patterns = _patterns(
            kind.captures, [found for each in kinds if each is not kind for found in each.captures]
        )
    first.captures = []
    for found in captures:
        owner = next((kind for kind in others if any(matches(found.name, each) for each in kind.patterns)), first)
        if owner is first or not examined.get(found.name):
            owner.captures.append(found)
    return [first, *others]


def _spread(captures: list[SourceEntry]) -> list[SourceEntry]:
    """Of many, as many as may be examined, taken in turn from each series of like names."""
    series = defaultdict(list)
    for found in captures:
        series[re.sub(r"\d+", "", found.name)].append(found)
    each = max(1, EXAMINED_CAPTURES // len(series))
    return [found for members in series.values() for found in members[:: -(-len(members) // each)]][:EXAMINED_CAPTURES]


def _traits(found: SourceEntry, definitions: Mapping[str, str]) -> tuple[Traits, bool] | None:
    """Its joints and cameras, and whether it is damaged. Commands come and go, so they do not tell kinds apart."""
    try:
        overview = take_overview(found.files, definitions, glance=_GLANCED_BYTES)
    except (CaptureError, OSError):
        return None
    guess = guess_profile([overview])
    if overview.start_ns is None or (overview.damage and not guess.groups["state"]):
        return None
    state = [
        (line.settings.get("topic"), *sorted(line.settings.get("names", ()))) for line in guess.groups["state"].values()
    ]
    cameras = [(info.topic, info.picture.width, info.picture.height) for info in guess.cameras if info.picture]
    return frozenset([*state, *cameras] if state else []), bool(overview.damage)


def _patterns(ours: list[SourceEntry], theirs: list[SourceEntry]) -> list[str]:
    """As wide as they can be without taking another kind's, so that later captures find their robot too."""
    ours_end, theirs_end = ({found.name[len(stem(found.name)) :] for found in each} for each in (ours, theirs))
    if "" not in ours_end | theirs_end and ours_end.isdisjoint(theirs_end):  # such as bags beside tables
        return [f"*{each}" for each in sorted(ours_end)]
    patterns: list[str] = []
    for found in ours:
        if any(matches(found.name, each) for each in patterns):
            continue
        folders = [found.name[: match.end()] for match in re.finditer("/", found.name)]
        series = re.sub(r"[\d_.-]*\d[^/]*$", "", found.name)
        shared = os.path.commonprefix([each.name for each in ours if each.name.startswith(series)]).rstrip("0123456789")  # noqa: RUF071
        beginnings = [each for each in (*folders, series, shared) if each and each != found.name]
        wide = next((each for each in beginnings if not any(other.name.startswith(each) for other in theirs)), None)
        patterns.append(glob.escape(found.name) if wide is None else f"{glob.escape(wide)}*")
    return patterns
