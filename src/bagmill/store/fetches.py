"""What each remote file proved to be. Unlike the sightings it is kept, since to learn it again costs a download."""

from collections.abc import Callable, Mapping

from bagmill.store.files import sealed, write_whole
from bagmill.store.keys import key_of
from bagmill.store.records import read_kind, record_names
from bagmill.store.store import Store


def read_fetches(store: Store, source: str) -> Callable[[str], list[str] | None]:
    """Gives a name's signature and capture ID. Names are kept as hashes, which may outlive a `forget`."""
    seen = {key: each for _, entries in read_kind(store, _kind(source)) for key, each in entries.items()}
    return lambda name: seen.get(key_of(name))


def note_fetches(store: Store, source: str, seen: Mapping[str, list[str]]) -> None:
    if seen:
        folder = store.records / _kind(source)
        number = max((int(name.partition(".")[0]) for name in record_names(folder)), default=0) + 1
        write_whole(folder / f"{number:09d}.json", sealed({key_of(name): each for name, each in seen.items()}))


def _kind(source: str) -> str:
    return f"fetches/{key_of(source)}"
