"""Finds the stored piece behind a row of the catalog, without reading the store's records."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from bagmill.convert.recipes import Conversion, PieceEntry
from bagmill.convert.stored_episodes import KIND, StoredPiece
from bagmill.errors import StoreError
from bagmill.store.store import Store


class FoundPiece(NamedTuple):
    conversion: Conversion
    entry: PieceEntry
    stored: StoredPiece


def find_piece(store: Store, conversion_key: str | None, row: Mapping[str, Any]) -> FoundPiece:
    """`conversion_key` is the capture's `key` in the catalog."""
    if (
        conversion_key
        and store.derived.has(KIND, conversion_key)
        and (conversion := _conversion(store, conversion_key))
    ):
        for piece in (piece for piece in conversion.pieces if piece.key == row["episode_key"]):
            return FoundPiece(conversion, piece, StoredPiece(store.derived.folder(KIND, conversion_key), piece.number))
    raise StoreError(f"The arrays of {row['episode_id']} are not in the store. `bagmill run` makes them.")


@lru_cache(maxsize=4)  # a sheet names the episodes of one long capture again and again
def _conversion(store: Store, key: str) -> Conversion | None:
    result = store.derived.get(KIND, key)
    return Conversion.of(result.data, key) if result else None
