"""The space that a LeRobot export takes."""

import io
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bagmill.formats.lerobot.columns import as_column
from bagmill.formats.lerobot.options import LerobotOptions
from bagmill.formats.options import FormatOptions
from bagmill.formats.steps import exported_dtype
from bagmill.formats.trial import Estimate, Trial
from bagmill.media.encoders import Encoder
from bagmill.media.video import VIDEO_FILE, VideoWriter
from bagmill.model.episode import CameraSpec

# Metadata and statistics take so many bytes at least, for each signal, and for each value.
_OF_THE_SET, _OF_AN_EPISODE = (28_000, 2_500, 330), (3_500, 500, 8)
_VIDEO_HEADER_BYTES, _INDEX_BYTES = 1_400, 10  # of a file, and of each frame in it
_TRIED_STEPS = 5_000


def estimate(trial: Trial, options: FormatOptions) -> Estimate:
    assert isinstance(options, LerobotOptions)
    schema = trial.schema
    videos = sum(_video_bytes(trial, camera, options.encoder) for camera in schema.cameras if not camera.is_depth)
    depth = sum(trial.file_bytes(camera) for camera in schema.cameras if camera.is_depth)
    counts = 1, len(schema.signals), sum(len(feature.names) for feature in schema.features)
    metadata = float(np.dot(_OF_THE_SET, counts) + trial.episodes * np.dot(_OF_AN_EPISODE, counts))
    return Estimate(metadata + _table_bytes(trial) + videos + depth, videos * (options.pack and trial.episodes > 1.5))


def _table_bytes(trial: Trial) -> float:
    """Parquet packs numbers by how often they repeat, so some are written to see."""
    episode, rows = trial.episode, slice(_TRIED_STEPS)
    with np.errstate(over="ignore"):
        columns = [
            episode.values[feature.signal][rows].astype(exported_dtype(feature, trial.schema))
            for feature in trial.schema.features
        ]
    step = np.arange(len(columns[0]))
    columns += [
        step,
        step,
        step,
        (step / 30).astype(np.float32),
        *(times[rows] for times in (episode.time_ns, *episode.stamps.values())),
    ]
    pq.write_table(pa.table({str(n): as_column(values) for n, values in enumerate(columns)}), file := io.BytesIO())
    return int(file.tell() - pq.read_metadata(file).serialized_size) / len(step) * trial.steps


def _video_bytes(trial: Trial, camera: CameraSpec, encoder: Encoder) -> float:
    size, pictures = (camera.width, camera.height), trial.pictures[camera.signal]
    if not encoder.takes(size):
        return 0
    if copied := trial.copied_bytes(camera.signal, encoder.copies):
        return (copied + _INDEX_BYTES) * trial.steps + _VIDEO_HEADER_BYTES * trial.episodes
    with tempfile.TemporaryDirectory(prefix="bagmill-") as folder:
        path = Path(folder, VIDEO_FILE)
        with VideoWriter(path, size, trial.schema.rate, encoder) as writer:
            for picture in pictures:
                writer.add([picture.frame(size)])
        a_frame = max(0, path.stat().st_size - _VIDEO_HEADER_BYTES) / len(pictures)
    return a_frame * trial.steps + _VIDEO_HEADER_BYTES * trial.episodes
