"""Why a file of a source is no capture, where its name alone tells."""

from collections.abc import Container

from bagmill.readers.datasets.grouping import why_ungrouped
from bagmill.readers.names import SIDECAR_SUFFIXES, SUFFIXES, printable

HIDDEN = "its name begins with a dot, as those of hidden and half-copied files do"
LISTED_TWICE = "it is a link to a folder that is listed under another name"
WRITTEN_BY_BAGMILL = "bagmill writes it"
UNPACKED = "its unpacked form lies beside it, and is read instead"

_BESIDE_A_DATABASE = ("-wal", "-shm", "-journal")


def leftovers(names: list[str], grouped: Container[str]) -> dict[str, str]:
    """By name, the reason for each file that is no bag, label file or part of a set."""
    others = [
        name for name in names if not name.lower().endswith((*SUFFIXES, *SIDECAR_SUFFIXES)) and name not in grouped
    ]
    present = set(names) if others else set()
    return {
        printable(name): why_ungrouped(name, present)
        for name in others
        if not (name.endswith(_BESIDE_A_DATABASE) and name.rpartition("-")[0] in present)
    }
