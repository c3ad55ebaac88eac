"""Turns catalog rows into members of datasets. A fleet's are all held at once, so each only points at its row."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

from bagmill.catalog.build import Catalog
from bagmill.catalog.row_cache import clip_at
from bagmill.catalog.row_views import RowViews
from bagmill.catalog.schema import declared_among
from bagmill.convert.piece_spans import annotations_in
from bagmill.convert.stored_episodes import StoredPiece
from bagmill.formats.masks import masks_of, split_of
from bagmill.formats.selection import Clip, Member
from bagmill.publish.withholding import exported_rows, exported_schema
from bagmill.store.keys import keys_with


class Members:
    """Makes each episode's `Member` once, by the number of its row in the catalog."""

    def __init__(self, catalog: Catalog, labels: tuple[str, ...] | None = None) -> None:
        """With `labels`, the members have only those."""
        self._catalog, distinct = catalog, {id(schema): schema for schema in catalog.schemas}
        places = {
            key: {camera.signal: place for place, camera in enumerate(schema.cameras)}
            for key, schema in distinct.items()
        }
        self.places = [places[id(schema)] for schema in catalog.schemas]  # of each camera's clip among the row's
        exported = {key: exported_schema(schema, labels) for key, schema in distinct.items()}
        self.schemas = [exported[id(schema)] for schema in catalog.schemas]
        self.table = catalog.rows if labels is None else exported_rows(catalog.rows, labels)
        self.rows = RowViews(self.table[declared_among(catalog.rows.columns)], as_json=["sources"])
        self._labels, self._digests = () if labels is None else (labels,), lru_cache(maxsize=256)(keys_with)
        self._scratch = catalog.results.index.store.scratch
        self._private = RowViews(catalog.rows["capture_id", "_piece", "_digest", "_demonstration", "_clips", "labels"])
        self._made: dict[tuple[float, str | None], dict[int, Member]] = defaultdict(dict)

    def of(self, number: int, valid: float, side: str | None) -> Member:
        """The episode is on this `side`, or else on the one that its hash and the share `valid` give it."""
        if number not in (made := self._made[valid, side]):
            row, private = self.rows[number], self._private[number]
            split = side or split_of(private, private["_demonstration"], valid)
            masks = masks_of(row, private["_demonstration"], split, valid, is_set=bool(side))
            digest = self._digests(split, masks, *self._labels)(private["_digest"])
            data = _Clips(self, number), _Content(self, number), self._scratch, self.schemas[number].annotations
            made[number] = Member(row, split, masks, digest, *data)
        return made[number]

    def clip(self, number: int, place: int) -> Clip:
        return clip_at(self._private[number]["_clips"], place)

    def piece(self, number: int) -> StoredPiece:
        private, catalog = self._private[number], self._catalog
        state = catalog.states[private["capture_id"]]
        piece = catalog.results.stored_piece(state, private["_piece"], catalog.schemas[number])
        return replace(piece, annotations=annotations_in(json.loads(self.rows[number]["span_labels"])))


class _Pointer:
    __slots__ = ("_members", "_number")

    def __init__(self, members: Members, number: int) -> None:
        self._members, self._number = members, number


class _Clips(_Pointer, Mapping[str, Clip]):
    __slots__ = ()

    def __getitem__(self, signal: str) -> Clip:
        return self._members.clip(self._number, self._members.places[self._number][signal])

    def __iter__(self) -> Iterator[str]:
        return iter(self._members.places[self._number])

    def __len__(self) -> int:
        return len(self._members.places[self._number])

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker gets the clips, and not the catalog."""
        return dict, (dict(self),)


class _Content(_Pointer):
    """Finds the stored piece only when a format asks for its data."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._members.piece(self._number), name)

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker gets the piece itself."""
        piece = self._members.piece(self._number)
        return StoredPiece, (piece.folder, piece.number, piece.files, piece.changes, piece.annotations)
