"""Foresees the space that captures will take, by aligning a few in memory and packing some of their pictures.

A capture's own size tells little: a minute of video is some 10 MB as AV1, and 900 MB as HDF5's arrays.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from pydantic import ValidationError

from bagmill.align.assembler import align
from bagmill.errors import BagmillError
from bagmill.formats.format import Format
from bagmill.formats.names import flat_name
from bagmill.formats.options import FormatOptions
from bagmill.formats.registry import BUILT_IN_FORMATS
from bagmill.formats.trial import BURST_STEPS, Estimate, Trial, as_files
from bagmill.media.encoders import Copies
from bagmill.media.picture import BadPictureError
from bagmill.media.thumbnails import NOISE_SAMPLE, thumbnail_size
from bagmill.model.episode import Episode
from bagmill.project.calibration import Corrections
from bagmill.project.datasets import Dataset
from bagmill.project.named_files import NamedFiles
from bagmill.project.profile import Profile
from bagmill.readers.captures import read_capture, read_packets, read_pictures
from bagmill.readers.datasets.episode_ref import ReaderInput
from bagmill.readers.discovery.entries import SourceEntry

_MOST_TRIED = 5  # captures
_MOST_READ = 256 << 20  # bytes, after which no further capture is tried
_BURSTS = 4
_CAPTURE_BYTES, _CLIP_BYTES = 25_000, 15_000  # records, measurements and the catalog's row; statistics and a strip


class Pending(NamedTuple):
    """A capture that is still to be converted."""

    size: int
    files: Callable[[], ReaderInput]

    @classmethod
    def of(cls, entry: SourceEntry) -> "Pending":
        return cls(entry.size, lambda: entry.files)


class Export(NamedTuple):
    """What decides a format's files. Datasets that have the same share them."""

    format: Format
    options: FormatOptions
    cameras: tuple[str, ...] | None = None
    size: tuple[int, int] | None = None
    fps: float | None = None

    @classmethod
    def all_of(cls, dataset: Dataset, formats: Mapping[str, Format]) -> Iterator["Export"]:
        shape = dataset.rig_cameras, dataset.size, dataset.fps
        return (cls(formats[name], options, *shape) for name, options in dataset.formats.items())


@dataclass
class Forecast:
    converted: float = 0  # the bytes of the stored episodes and their measurements
    exports: dict[Export, Estimate] = field(default_factory=dict)

    @property
    def total(self) -> int:
        return int(self.converted + sum(map(sum, self.exports.values())))


def forecast(
    captures: Sequence[Pending], profile: Profile, named: NamedFiles, exports: Sequence[Export]
) -> Forecast | None:
    """None if none of the captures that are tried can be converted. No code of the user's is run."""
    tried: list[tuple[int, Trial, float]] = []
    read, total = 0, sum(capture.size for capture in captures)
    for capture in _spread(captures):
        read += capture.size
        with suppress(BagmillError, BadPictureError, OSError):  # the run will say why
            tried.append((capture.size, *_trial(capture.files(), _without_functions(profile), named)))
        if read > _MOST_READ:
            break
    if not tried:
        return None
    times = total / max(1, sum(size for size, *_ in tried))
    sizes: dict[Export, list[Estimate]] = defaultdict(list)
    for _, trial, _ in tried:
        whole = replace(trial, episodes=trial.episodes * times * len(tried), steps=trial.steps * times * len(tried))
        for export in dict.fromkeys(exports):
            estimate = export.format.estimator() if export.format.estimator else as_files
            try:
                sizes[export].append(estimate(_as_exported(whole, export), export.options))
            except (BagmillError, BadPictureError):
                return None
    means = {export: Estimate(*np.mean(estimates, axis=0).tolist()) for export, estimates in sizes.items()}
    return Forecast(times * sum(converted for *_, converted in tried), means)


def default_sizes(
    captures: Sequence[SourceEntry], settings: dict[str, Any], definitions: dict[str, str]
) -> dict[str, int]:
    """Each built-in format's size, with its default options and a profile of these settings. Empty if unknown."""
    try:
        profile = Profile.model_validate(settings)
    except ValidationError:
        return {}
    exports = [Export(format, format.options()) for format in BUILT_IN_FORMATS.values()]
    foreseen = forecast(list(map(Pending.of, captures)), profile, NamedFiles(definitions=definitions), exports)
    return {export.format.name: int(size.published) for export, size in foreseen.exports.items()} if foreseen else {}


def _spread(captures: Sequence[Pending]) -> list[Pending]:
    """Captures of all sizes, the middling one first."""
    ordered = sorted(captures, key=lambda capture: capture.size)
    places = ((2 * number + 1) * len(ordered) // (2 * _MOST_TRIED) for number in (2, 0, 4, 1, 3))
    return [ordered[place] for place in dict.fromkeys(places)]


def _without_functions(profile: Profile) -> Profile:
    """The signals that a function or plug-in computes are left out. Beside pictures, they take little space."""
    profile = profile.without_plugin_columns()
    groups = {
        group: {name: mapping for name, mapping in getattr(profile, group).items() if not mapping.function}
        for group in ("state", "action", "observations")
    }
    profile = profile.model_copy(update=groups)
    if not profile.state or any(getattr(mapping, "function", None) for _, mapping in profile.mappings()):
        raise BagmillError("the profile needs the user's code")
    return profile


def _trial(files: ReaderInput, profile: Profile, named: NamedFiles) -> tuple[Trial, float]:
    """A trial that stands for only this capture, and the bytes that converting it stores."""
    reading = read_capture(files, profile, named)
    alignment = align(reading, profile, Corrections(), named)
    schema, episodes = alignment.schema, [piece.episode for piece in alignment.pieces if piece.facts.status == "ok"]
    longest = max(episodes or (piece.episode for piece in alignment.pieces), key=len)
    pictures = {
        camera.signal: list(read_pictures(files, reading.streams[camera.signal], _sampled(longest, camera.signal)))
        for camera in schema.cameras
    }
    steps = sum(map(len, episodes))
    stored = sum(array.nbytes for piece in alignment.pieces for array in piece.episode.to_arrays().values())
    stored += _CAPTURE_BYTES + sum(stream.places.nbytes for stream in reading.streams.values())
    for camera in schema.cameras:
        a_thumbnail = np.prod(thumbnail_size((camera.width, camera.height))) + NOISE_SAMPLE.itemsize
        stored += steps * int(a_thumbnail) + len(episodes) * _CLIP_BYTES
    instruction = reading.metadata.get("instruction") or reading.metadata.get("task", "")

    def copied_bytes(signal: str, copies: Copies) -> float:
        with read_packets(files, reading.streams[signal], longest.frames[signal], copies) as found:
            return sum(packet.size for packet in found.packets) / len(longest) if found else 0

    return Trial(schema, longest, pictures, instruction, len(episodes), steps, copied_bytes), stored


def _sampled(episode: Episode, camera: str) -> list[int]:
    """The frames of a few runs of steps from all over the episode."""
    bursts = max(1, len(episode) // BURST_STEPS)
    starts = dict.fromkeys((2 * number + 1) * bursts // (2 * _BURSTS) * BURST_STEPS for number in range(_BURSTS))
    return [frame for start in starts for frame in episode.frames[camera][start : start + BURST_STEPS].tolist()]


def _as_exported(trial: Trial, export: Export) -> Trial:
    cameras = tuple(
        replace(camera, width=export.size[0], height=export.size[1]) if export.size else camera
        for camera in trial.schema.cameras
        if (export.options.holds_depth or not camera.is_depth)
        and (export.cameras is None or flat_name(camera) in export.cameras)
    )
    is_stepped = trial.schema.is_stepped and export.options.keeps_dtypes
    steps = trial.steps * min(1, export.fps / trial.schema.rate) if export.fps else trial.steps
    if steps != trial.steps or not set(cameras) <= set(trial.schema.cameras):
        trial = replace(trial, copied_bytes=lambda signal, copies: 0)
    return replace(trial, schema=replace(trial.schema, cameras=cameras, is_stepped=is_stepped), steps=steps)
