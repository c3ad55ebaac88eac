"""Stores a capture's aligned numbers, and where each picture lies in the capture.

Pictures are not stored: videos and exports read them from the capture again.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from bagmill.align.assembler import Alignment, Piece
from bagmill.convert.plugin_pictures import PictureChange
from bagmill.convert.stored_arrays import read_arrays
from bagmill.errors import StoreError
from bagmill.ingest.location import NOWHERE, CaptureLocation
from bagmill.media.encoders import Copies
from bagmill.media.geometry import Size
from bagmill.media.packets import Packets
from bagmill.media.picture import Picture
from bagmill.model.episode import Array, Episode, EpisodeSchema
from bagmill.model.spans import Span, StepPositions, annotated, runs_of
from bagmill.readers.captures import read_packets, read_pictures
from bagmill.readers.reading import Reading
from bagmill.readers.stream import Stream
from bagmill.store.derived import Derived
from bagmill.store.keys import key_of

KIND, FILE = "episodes", "episodes.npz"


def keep_alignment(
    derived: Derived,
    key: str,
    uncut_key: str,
    sha256: str,
    reading: Reading,
    alignment: Alignment,
    simulator: dict[str, Any],
    changes: Mapping[str, PictureChange],
    companions: list[str],
) -> None:
    arrays: dict[str, Any] = {"simulator": _as_array(simulator)} if simulator else {}
    arrays |= {"companions": _as_array(companions)} if companions else {}
    for camera, stream in reading.streams.items():
        arrays[f"places/{camera}"] = stream.places
        arrays[f"streams/{camera}"] = _as_array(stream.to_json())
        arrays[f"sizes/{camera}/"] = np.array(reading.optics[camera].recorded_size)
    arrays |= {f"plugins/{signal}": _as_array(change.plugin.name) for signal, change in changes.items()}
    for number, piece in enumerate(alignment.pieces):
        arrays.update({f"{number}/{name}": array for name, array in piece.episode.to_arrays().items()})
        arrays[f"{number}/positions"] = piece.positions
    with derived.making(KIND, key) as draft:
        np.savez(draft.folder / FILE, **arrays)
        draft.data.update(
            layout=json.dumps(alignment.schema.to_json()),
            metadata=reading.metadata,
            pieces=[
                _describe(piece, alignment.schema, reading, sha256, changes) | _describe_cutting(piece, uncut_key)
                for piece in alignment.pieces
            ],
        )


def _as_array(value: object) -> Array:
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def _describe(
    piece: Piece, schema: EpisodeSchema, reading: Reading, sha256: str, changes: Mapping[str, PictureChange]
) -> dict[str, Any]:
    frames = {}
    for camera in schema.cameras:
        # Which bytes of which capture, read as what and placed how: all that a clip's pixels depend on.
        stream = reading.streams[camera.signal]
        shown = np.append(piece.episode.frames[camera.signal], piece.episode.final.get(camera.signal, ())).astype(
            np.int64
        )
        places = hashlib.sha256(stream.origins(shown).tobytes()).hexdigest()
        # Defaults are left out, so that a new option encodes no video again.
        options = [[stream.depth_scale, stream.swaps_channels]] if stream.depth_scale or stream.swaps_channels else []
        shape = asdict(stream.geometry), camera.width, camera.height, camera.is_depth
        plugin = [changes[camera.signal].plugin.lineage] if camera.signal in changes else []
        frames[camera.signal] = key_of(sha256, places, *shape, *options, *filter(None, [stream.flip]), *plugin)
    labels, succeeded = reading.labels | piece.labels, piece.facts.outcome.success_at_end
    if succeeded is not None and "success" not in labels | reading.metadata:
        labels["success"] = succeeded
    return {
        "opens_log_ns": piece.opens_log_ns,
        "log_span_ns": piece.log_span_ns,
        "holds_end": piece.holds_end,
        "continues": piece.continues,
        "frames": frames,
        "labels": labels,
        "facts": piece.facts.to_json(),
        **({"runs": runs} if (runs := list(runs_of(piece.episode.annotations))) else {}),
    }


def _describe_cutting(piece: Piece, uncut_key: str) -> dict[str, Any]:
    """A piece that no cut changed keeps its key, so that its exported files are not made again."""
    if not (cutting := piece.cutting):
        return {}
    return {"cutting": cutting, "key": key_of(uncut_key, cutting.number, *cutting.steps or ())}


@dataclass(frozen=True, slots=True)
class StoredPiece:
    """One piece of a stored alignment, with the way to its pictures."""

    folder: str
    number: int
    files: CaptureLocation = NOWHERE  # needed only for pictures
    changes: Mapping[str, PictureChange] = field(default_factory=dict)  # by signal
    annotations: Sequence[Span] = ()  # a person's, in steps

    def episode(self) -> Episode:
        return annotated(Episode.from_arrays(self._arrays(f"{self.number}/")), self.annotations)

    def positions(self, schema: EpisodeSchema) -> StepPositions:
        return StepPositions(self._array(f"{self.number}/positions"), float(schema.rate))

    def simulator(self) -> dict[str, Any]:
        return dict(self._json("simulator") or {})

    def companions(self) -> list[str]:
        """The IDs of the bags that were read together with its capture."""
        return list(self._json("companions") or ())

    def pictures(self, signal: str, steps: range | None = None) -> Iterator[Picture]:
        frames = self._array(f"{self.number}/frames:{signal}")
        return self.frames(signal, frames if steps is None else frames[steps.start : steps.stop])

    def camera(self, signal: str) -> tuple[Stream, Size]:
        """What was done to a camera's pictures, and the size at which they were recorded."""
        width, height = self._array(f"sizes/{signal}/").tolist()
        return self._stream(signal), (width, height)

    @contextmanager
    def packets(self, signal: str, copies: Copies) -> Iterator[Packets | None]:
        """The camera's own packets, if they show each step's picture just as it is exported."""
        if copies == "none" or signal in self.changes:
            yield None
            return
        frames = self._array(f"{self.number}/frames:{signal}")
        with self.files.on_disk() as paths, read_packets(paths, self._stream(signal), frames, copies) as packets:
            yield packets

    def longest_lead_in(self, signal: str) -> int:
        return self._stream(signal).longest_lead_in()

    def packed_size(self, signal: str) -> int:
        return self._stream(signal).packed_size()

    def final_picture(self, signal: str) -> Picture | None:
        frame = self._arrays(f"{self.number}/final:").get(signal)
        return None if frame is None else list(self.frames(signal, frame))[0]  # noqa: RUF015

    def frames(self, signal: str, frames: Iterable[int]) -> Iterator[Picture]:
        """The pictures of these frames of a camera's stream. `frames` is advanced only when a picture is asked for."""
        change = self.changes.get(signal)
        if not change and signal in self._arrays("plugins/"):
            raise StoreError(f"{signal} was made with a picture plug-in that its profile lacks. Run `bagmill run`.")
        with self.files.on_disk() as paths:
            pictures = read_pictures(paths, self._stream(signal), frames)
            yield from change.of(pictures) if change else pictures

    def _stream(self, signal: str) -> Stream:
        return Stream.from_json(self._json(f"streams/{signal}"), self._array(f"places/{signal}"))

    def _json(self, name: str) -> Any:
        arrays = self._arrays(name)
        return json.loads(arrays[""].tobytes()) if arrays else None

    def _array(self, name: str) -> Array:
        return self._arrays(name)[""]

    def _arrays(self, prefix: str) -> dict[str, Array]:
        return read_arrays(f"{self.folder}/{FILE}", prefix)
