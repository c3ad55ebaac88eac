"""Matches a source's label files to its captures, by name."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from bagmill.formats.hdf5.names import TRAJECTORY
from bagmill.ingest.copying import is_known_by_bytes
from bagmill.readers.datasets.episode_ref import HDF5_SUFFIXES
from bagmill.readers.discovery.entries import SourceEntry
from bagmill.readers.names import file_stem, folded, stem
from bagmill.store.records import Capture

_STRAY = "no capture has its name, so it labels nothing. A label file for a.mcap is called a.json or a.yaml"
_OF_A_FOLDER = (
    "it is named for a set or folder, so it labels nothing. Label all in that with `bagmill label --where "
    "\"capture_name LIKE '{folder}/%'\" NAME=VALUE`, or one episode with a file such as {example}.json"
)


@dataclass
class LabelFiles:
    of_present: dict[str, list[SourceEntry]] = field(default_factory=dict)  # by the name of what the source has
    of_wiped: dict[str, tuple[str, list[SourceEntry]]] = field(default_factory=dict)  # by stem, with the capture's ID
    strays: dict[str, str] = field(default_factory=dict)  # by name, why it is for no capture


class _Claim(NamedTuple):
    stem: str  # that the file would have, were it spelt like the capture
    name: str
    wiped: Capture | None = None


def match_label_files(
    files: list[SourceEntry], present: Iterable[SourceEntry], recorded: Iterable[Capture]
) -> LabelFiles:
    """A label file may come after its capture was wiped from the robot, so the `recorded` ones count too."""
    matches = LabelFiles()
    if not files:
        return matches
    claims: dict[str, list[_Claim]] = {folded(file.stem): [] for file in files}
    names = set()
    for entry in present:
        names.add(entry.name)
        for capture_stem in entry.stems:
            if (others := claims.get(folded(capture_stem))) is not None:
                others.append(_Claim(capture_stem, entry.name))
    for capture in sorted((capture for capture in recorded if capture.name not in names), key=_age):
        for capture_stem in _stems(capture):
            if (others := claims.get(folded(capture_stem))) is not None:
                others.append(_Claim(capture_stem, capture.name, capture))
    of_present, of_wiped = defaultdict(list), dict[str, tuple[str, list[SourceEntry]]]()
    in_folders = cache(lambda: {name.rpartition("/")[0]: name for name in sorted(names, reverse=True)})
    for file in files:
        best = _best(file.stem, claims[folded(file.stem)])
        if not best and (inside := in_folders().get(file.stem)):
            matches.strays[file.name] = _OF_A_FOLDER.format(folder=file.stem, example=stem(inside))
            continue
        if len({claim.stem for claim in best}) != 1:
            choices = " or ".join(sorted({claim.name for claim in best})[:3])
            matches.strays[file.name] = f"it could be for {choices}. Spell its name as one of them" if best else _STRAY
            continue
        for name in dict.fromkeys(claim.name for claim in best if not claim.wiped):
            of_present[name].append(file)
        # Where wiped captures shared a name, the last one gets the file.
        for capture_stem, capture in {stem(claim.name): claim.wiped for claim in best if claim.wiped}.items():
            of_wiped.setdefault(capture_stem, (capture.id, []))[1].append(file)
    return LabelFiles(dict(of_present), of_wiped, matches.strays)


def _best(spelt: str, claims: list[_Claim]) -> list[_Claim]:
    """The same spelling goes before another letter case, and then what the source has before what it had."""
    claims = [claim for claim in claims if claim.stem == spelt] or claims
    return [claim for claim in claims if not claim.wiped] or claims


def _age(capture: Capture) -> tuple[str, int]:
    return capture.archived_at, capture.arrival


def _stems(capture: Capture) -> Iterator[str]:
    yield from (file_stem(capture.name) if is_known_by_bytes(capture) else stem(capture.name), capture.name)
    file = capture.arrays["set"] if capture.arrays else ""
    # The JSON file of ManiSkill's episodes is no label file.
    if file.lower().endswith(HDF5_SUFFIXES) and not capture.name.rpartition("/")[2].startswith(TRAJECTORY):
        yield from (stem(file), file)
