"""LeRobot's names for files and features."""

from bagmill.formats.pictures import flat_name
from bagmill.formats.steps import SIM_STATE
from bagmill.model.episode import CameraSpec

FILES_IN_CHUNK = 1000

DATA = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
EPISODES = "meta/episodes/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
VIDEO = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
DATA_V21 = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
VIDEO_V21 = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"

VECTOR_KEYS = {"state": "observation.state", "action": "action"}


def place(number: int) -> dict[str, int]:
    return {"chunk_index": number // FILES_IN_CHUNK, "file_index": number % FILES_IN_CHUNK}


def place_v21(number: int) -> dict[str, int]:
    return {"episode_chunk": number // FILES_IN_CHUNK, "episode_index": number}


def view_key(camera: CameraSpec) -> str:
    return f"observation.images.{flat_name(camera)}"


def observation_key(name: str) -> str:
    return f"observation.{name}"


def signal_key(name: str) -> str:
    return f"{'source' if name == SIM_STATE else 'next'}.{name}"


def stamp_key(source: str) -> str:
    """Not under `observation` or `action`, where a policy would take it for an input."""
    return f"source.{source}_ns"
