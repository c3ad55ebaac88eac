"""Which capture each remote file is. Unlike the scan cache these are kept, since remaking one costs a download."""

from collections.abc import Callable, Mapping

from bagmill.store.files import sealed, write_whole
from bagmill.store.keys import key_of
from bagmill.store.records import read_kind, record_names
from bagmill.store.store import Store


def read_fetches(store: Store, source: str) -> Callable[[str], list[str] | None]:
    """A look-up from a file's name to its signature and capture ID. Names are hashed, since they outlive `forget`."""
    fetches = {key: fetch for _, entries in read_kind(store, _kind(source)) for key, fetch in entries.items()}
    return lambda name: fetches.get(key_of(name))


def note_fetches(store: Store, source: str, fetches: Mapping[str, list[str]]) -> None:
    if fetches:
        folder = store.records / _kind(source)
        number = max((int(name.partition(".")[0]) for name in record_names(folder)), default=0) + 1
        write_whole(folder / f"{number:09d}.json", sealed({key_of(name): fetch for name, fetch in fetches.items()}))


def _kind(source: str) -> str:
    return f"fetches/{key_of(source)}"
