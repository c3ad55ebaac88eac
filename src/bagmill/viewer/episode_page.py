"""What the page of one episode is drawn from."""

import io
import struct
import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from PIL import Image

from bagmill.commands.episode.ages import ages_s, gaps
from bagmill.commands.episode.opened_episode import OpenedEpisode
from bagmill.commands.episode.sketch import paired_columns
from bagmill.errors import NotFoundError
from bagmill.media.false_colour import depth_colours, depth_range
from bagmill.model.episode import Array
from bagmill.model.spans import runs_of

MOST_FRAMES = 32
_MOST_COLUMNS = 64  # of one signal; a simulator's state can have thousands
_MOST_GAPS = 2000  # of one signal
_NEAR_PIECES = 20
_NUMBERS = "annotations"  # the name under which the recording's numbers are plotted


class EpisodePage:
    def __init__(self, episode: OpenedEpisode) -> None:
        self._episode = episode
        self._depth: dict[str, tuple[tuple[int, int], Array]] = {}

    @cached_property
    def _ages(self) -> dict[str, Array]:
        return ages_s(self._episode)

    @cached_property
    def _recorded_numbers(self) -> dict[str, Array]:
        return {name: values for name, values in self._episode.recorded.items() if values.dtype.kind not in "Ub"}

    def outline(self) -> dict[str, Any]:
        schema = self._episode.schema
        stored = (feature for feature in schema.features if feature.signal in self._episode.values)
        others = [feature for feature in stored if feature.group not in ("state", "action")]
        return {
            "views": [
                {"source": camera.signal, "width": camera.width, "height": camera.height} for camera in schema.cameras
            ],
            "joints": [pair for pair in paired_columns(schema) if max(pair[1] or 0, pair[2] or 0) < _MOST_COLUMNS],
            "others": {feature.signal: feature.names[:_MOST_COLUMNS] for feature in others}
            | ({_NUMBERS: list(self._recorded_numbers)} if self._recorded_numbers else {}),
            "annotations": [
                {"name": name, "runs": [(run.start, run.end, run.value) for run in runs_of({name: values})]}
                for name, values in self._episode.recorded.items()
                if name not in self._recorded_numbers
            ],
            "ages": list(self._ages),
            "gaps": {name: ranges[:_MOST_GAPS] for name, ranges in gaps(self._episode, self._ages).items()},
        }

    def numbers(self, name: str) -> bytes:
        """Column after column of float64: of `state`, `action`, `ages` in milliseconds, `annotations` or a signal."""
        if name == _NUMBERS:
            return b"".join(values.astype("<f8").tobytes() for values in self._recorded_numbers.values())
        if name == "ages":
            return b"".join((ages * 1000).astype("<f8").tobytes() for ages in self._ages.values())
        values = getattr(self._episode, name) if name in ("state", "action") else self._episode.values.get(name)
        if values is None:
            raise NotFoundError(f"The episode has no signal {name!r}.")
        return bytes(values[:, :_MOST_COLUMNS].T.astype("<f8").tobytes())

    def pictures(self, signal: str, start: int, count: int) -> tuple[bytes, dict[str, str]]:
        """A JPEG file for each step, each after its length, and the response's headers."""
        frames, headers = self._episode.frames(signal), {}
        if not 0 <= start < len(frames):
            raise NotFoundError(f"The episode has no step {start}.")
        steps = range(start, min(start + min(count, MOST_FRAMES), len(frames)))
        if frames.camera.is_depth:
            if signal not in self._depth:
                range_mm = depth_range(frames[np.linspace(0, len(frames) - 1, 3).astype(int)])
                self._depth[signal] = range_mm, depth_colours(*range_mm)
            (near_mm, far_mm), colours = self._depth[signal]
            files, headers["x-depth-mm"] = (
                [_jpeg(colours.take(frames[step], 0)) for step in steps],
                f"{near_mm} {far_mm}",
            )
        else:
            files = [frames.jpeg(step) for step in steps]
        return b"".join(struct.pack("<I", len(file)) + file for file in files), headers


class OpenPages:
    """The pages that were last asked for, which hold their episode's arrays and decoders."""

    def __init__(self, most: int) -> None:
        self._most, self._lock = most, threading.Lock()
        self._pages: dict[object, EpisodePage] = {}  # the most recently used last

    def get(self, key: object, make: Callable[[], EpisodePage]) -> EpisodePage:
        with self._lock:
            page = self._pages.pop(key) if key in self._pages else make()
            self._pages[key] = page
            if len(self._pages) > self._most:
                del self._pages[next(iter(self._pages))]
            return page


def pieces_around(episodes: pl.DataFrame, row: dict[str, Any]) -> list[dict[str, Any]]:
    """The nearest episodes of its capture and itself, in seconds from its own start. Between them lie the gaps."""
    pieces = (
        episodes.lazy()
        .filter(capture_id=row["capture_id"])
        .sort("log_start_ns")
        .with_columns(start_s=(pl.col("log_start_ns") - row["log_start_ns"]) / 1e9)
        .select("episode_id", "reason", "duration_s", "start_s", "cut_start_by")
        .collect()
    )
    place = pieces["episode_id"].index_of(row["episode_id"]) or 0
    return pieces[max(0, place - _NEAR_PIECES) : place + _NEAR_PIECES + 1].to_dicts()


def _jpeg(rgb: Array) -> bytes:
    Image.fromarray(rgb).save(file := io.BytesIO(), "JPEG", quality=90, subsampling=0)
    return file.getvalue()
