"""Some values of each episode that is archived in place, by which its corrected form is known once it is gone."""

from pathlib import Path
from typing import Any

from bagmill.readers.datasets.filters import Overlap
from bagmill.readers.datasets.takes import Probe
from bagmill.store.files import read_sealed, sealed, write_whole
from bagmill.store.records import record_names
from bagmill.store.store import Store

KIND = "probes"

Probes = tuple[list[Probe], list[str]]  # with the names of all its series


def keep_probes(store: Store, capture_id: str, probes: Probes) -> None:
    write_whole(_path(store, capture_id), sealed(probes))


def read_probes(store: Store, capture_id: str) -> Probes | None:
    try:
        probes, names = read_sealed(_path(store, capture_id))
    except FileNotFoundError:
        return None
    return [_probe(*probe) for probe in probes], names


def _probe(name: str, rows: int, at: list[int], values: list[float], stretch: Any = (0, [])) -> Probe:
    return Probe(name, rows, at, values, Overlap(*stretch))


def with_probes(store: Store) -> set[str]:
    return {name.removesuffix(".json") for name in record_names(store.records / KIND)}


def _path(store: Store, capture_id: str) -> Path:
    return store.records / KIND / f"{capture_id}.json"
