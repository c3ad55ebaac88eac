"""Sorts a folder's captures into kinds that one profile can convert."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from bagmill.draft.guess import Guess
from bagmill.draft.guess_profile import guess_profile
from bagmill.errors import CaptureError
from bagmill.overview.capture import take_overview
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
    """The kinds, the commonest first. That one also takes the captures that were not examined or cannot be read."""
    guesses: dict[object, Guess] = {}
    examined = {entry.name: _traits(entry, definitions, guesses) for entry in _spread(captures) if captures[1:]}
    whole = {traits for traits, is_damaged in filter(None, examined.values()) if not is_damaged}
    groups: dict[Traits, list[SourceEntry]] = defaultdict(list)
    for entry in captures:
        if seen := examined.get(entry.name):
            # A cut file may lack what it would have had.
            traits, is_damaged = seen
            groups[next((complete for complete in whole if is_damaged and traits < complete), traits)].append(entry)
    kinds = sorted((Kind(*group) for group in groups.items()), key=lambda kind: (not kind.traits, -len(kind.captures)))
    first, *others = kinds or [Kind(frozenset())]
    for kind in others:
        kind.patterns = _patterns(
            kind.captures, [entry for other in kinds if other is not kind for entry in other.captures]
        )
    first.captures = []
    for entry in captures:
        owner = next((kind for kind in others if any(matches(entry.name, pattern) for pattern in kind.patterns)), first)
        if owner is first or not examined.get(entry.name):
            owner.captures.append(entry)
    return [first, *others]


def _spread(captures: list[SourceEntry]) -> list[SourceEntry]:
    """The captures to examine, taken evenly from each series of similar names."""
    series = defaultdict(list)
    for entry in captures:
        series[re.sub(r"\d+", "", entry.name)].append(entry)
    per_series = max(1, EXAMINED_CAPTURES // len(series))
    return [entry for members in series.values() for entry in members[:: -(-len(members) // per_series)]][
        :EXAMINED_CAPTURES
    ]


def _traits(
    entry: SourceEntry, definitions: Mapping[str, str], guesses: dict[object, Guess]
) -> tuple[Traits, bool] | None:
    """A capture's joints and cameras, and whether it is damaged.

    Commands come and go, so they do not tell kinds apart. Captures with the same topics share one of the `guesses`.
    """
    try:
        overview = take_overview(entry.files, definitions, glance=_GLANCED_BYTES)
    except (CaptureError, OSError):
        return None
    stepping = overview.stepping
    stated = stepping and (None if stepping.fps_is_measured else stepping.fps, stepping.parts)
    shape = (
        stated,
        frozenset(
            (
                i.topic,
                i.count > 4,
                i.picture and (i.picture.width, i.picture.height),
                *sorted(n for f in i.fields.values() for n in f.names or [str(f.size)]),
            )
            for i in overview.topics
        ),
    )
    if shape not in guesses or not guesses[shape].groups["state"]:
        guesses[shape] = guess_profile([overview])
    guess = guesses[shape]
    if overview.start_ns is None or (overview.damage and not guess.groups["state"]):
        return None
    state = [
        (line.settings.get("topic"), *sorted(line.settings.get("names", ()))) for line in guess.groups["state"].values()
    ]
    cameras = [(topic, size) for topic, _, size, *_ in shape[1] if size and topic in guess.topics()]
    # An array has all its values in every episode, so a set's action counts too.
    mapped = guess.topics("state") | guess.topics("action") if stepping else ()
    arrays = [(stated, topic, *values) for topic, _, *values in shape[1] if topic in mapped]
    return frozenset([*state, *cameras, *arrays] if state else []), bool(overview.damage)


def _patterns(captures: list[SourceEntry], others: list[SourceEntry]) -> list[str]:
    """The widest patterns that take a kind's captures and no others, so that later captures find their robot too."""
    suffixes, other_suffixes = (
        {entry.name[len(stem(entry.name)) :] for entry in entries} for entries in (captures, others)
    )
    if "" not in suffixes | other_suffixes and suffixes.isdisjoint(other_suffixes):  # such as bags beside tables
        return [f"*{suffix}" for suffix in sorted(suffixes)]
    patterns: list[str] = []
    for entry in captures:
        if any(matches(entry.name, pattern) for pattern in patterns):
            continue
        folders = [entry.name[: match.end()] for match in re.finditer("/", entry.name)]
        series = re.sub(r"[\d_.-]*\d[^/]*$", "", entry.name)
        names = [capture.name for capture in captures if capture.name.startswith(series)]
        shared = os.path.commonprefix(names).rstrip("0123456789")  # noqa: RUF071
        beginnings = [start for start in (*folders, series, shared) if start and start != entry.name]
        wide = next((start for start in beginnings if not any(other.name.startswith(start) for other in others)), None)
        patterns.append(glob.escape(entry.name) if wide is None else f"{glob.escape(wide)}*")
    return patterns
