"""The ledger's rows as members of datasets. A fleet's are all held at once, so each only points at its row."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from bagmill.catalog.row_cache import clip_at
from bagmill.catalog.row_views import RowViews
from bagmill.catalog.schema import EPISODE_COLUMNS
from bagmill.convert.stored_episodes import StoredPiece
from bagmill.formats.masks import masks_of, split_of
from bagmill.formats.selection import Clip, Member
from bagmill.ingest.capture_index import CaptureIndex
from bagmill.model.episode import EpisodeSchema
from bagmill.store.keys import key_of


class Members:
    """By the number of each of the ledger's rows."""

    def __init__(self, index: CaptureIndex, schemas: list[EpisodeSchema]) -> None:
        self._index, distinct = index, {id(each): each for each in schemas}
        places = {
            key: {camera.signal: place for place, camera in enumerate(each.cameras)} for key, each in distinct.items()
        }
        self.places = [places[id(each)] for each in schemas]  # by source, of its clip among the row's
        self.rows = RowViews(index.row_cache[list(EPISODE_COLUMNS)], as_json=["sources"])
        self._own = RowViews(index.row_cache["capture_id", "_piece", "_digest", "_demonstration", "_clips"])
        self._made: dict[float, dict[int, Member]] = defaultdict(dict)  # by the share held out

    def of(self, number: int, valid: float) -> Member:
        if number not in (made := self._made[valid]):
            row, own = self.rows[number], self._own[number]
            split = split_of(row, own["_demonstration"], valid)
            masks = masks_of(row, own["_demonstration"], split, valid)
            digest = key_of(own["_digest"], split, masks)
            made[number] = Member(row, split, masks, digest, _Clips(self, number), _Content(self, number))
        return made[number]

    def clip(self, number: int, place: int) -> Clip:
        return clip_at(self._own[number]["_clips"], place)

    def piece(self, number: int) -> StoredPiece:
        own, index = self._own[number], self._index
        has_pictures = bool(self.places[number])
        return index.stored_piece(index.states[own["capture_id"]], own["_piece"], has_pictures=has_pictures)


class _Pointer:
    __slots__ = ("_members", "_number")

    def __init__(self, members: Members, number: int) -> None:
        self._members, self._number = members, number


class _Clips(_Pointer, Mapping[str, Clip]):
    __slots__ = ()

    def __getitem__(self, source: str) -> Clip:
        return self._members.clip(self._number, self._members.places[self._number][source])

    def __iter__(self) -> Iterator[str]:
        return iter(self._members.places[self._number])

    def __len__(self) -> int:
        return len(self._members.places[self._number])

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker gets the clips, and not the ledger."""
        return dict, (dict(self),)


class _Content(_Pointer):
    """Stands for the stored piece."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._members.piece(self._number), name)

    def __reduce__(self) -> tuple[Any, ...]:
        """Likewise, the piece itself."""
        piece = self._members.piece(self._number)
        return StoredPiece, (piece.folder, piece.number, piece.files)
