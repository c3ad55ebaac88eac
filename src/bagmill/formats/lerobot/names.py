"""The names of files and columns in a LeRobot set."""

from typing import TYPE_CHECKING

from bagmill.formats.names import ANNOTATION_PREFIX, PRESENT, SIM_STATE, flat_name
from bagmill.model.language import CAMERA_PREFIX, EVENTS, PERSISTENT, Style

if TYPE_CHECKING:
    from bagmill.model.annotations import Annotation
    from bagmill.model.episode import CameraSpec

FILES_IN_CHUNK = 1000

META = "meta/"
INFO, STATISTICS, TASKS = "info.json", "stats.json", "tasks.parquet"  # in META
TASKS_V21, EPISODES_V21 = "tasks.jsonl", "episodes.jsonl"  # in META
MODALITY, NORM_STATS = "modality.json", "norm_stats.json"  # in META, for GR00T and for openpi
IS_OBSERVATION = "is_observation"  # marks a part in MODALITY that GR00T takes as state, but the set does not
INFO_PATH = META + INFO
EPISODES_FOLDER = "meta/episodes"

DATA = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
EPISODES = EPISODES_FOLDER + "/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
VIDEO = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
DATA_V21 = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
VIDEO_V21 = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"

# Columns of the table of steps.
EPISODE_ID = "source.episode_id"
# The keys that lerobot gives a meaning in its files and batches, and the prefixes of those that bagmill writes.
_OWN_KEYS = ("timestamp", "frame_index", "episode_index", "index", "task_index", "task", "action", PERSISTENT, EVENTS)
_OWN_PREFIXES = ("observation.", "next.", "source.", f"{PRESENT}.")
# Columns of the table of episodes. The last three follow "data/" or a camera's `video_prefix`.
FROM_INDEX, TO_INDEX = "dataset_from_index", "dataset_to_index"
PLACE, FROM_TIME, TO_TIME = ("chunk_index", "file_index"), "from_timestamp", "to_timestamp"
CARD = "README.md"


def place(number: int) -> dict[str, int]:
    """The chunk and the file number that fill in DATA, EPISODES and VIDEO."""
    return dict(zip(PLACE, divmod(number, FILES_IN_CHUNK), strict=True))


def place_v21(number: int) -> dict[str, int]:
    return {"episode_chunk": number // FILES_IN_CHUNK, "episode_index": number}


def column_key(column: str) -> str:
    """The key of "state", "action", "observations.NAME" or a signal such as "reward"."""
    if column == "state" or column.startswith("observations."):
        return f"observation.{column.removeprefix('observations.')}"
    return column if column == "action" else f"{'source' if column == SIM_STATE else 'next'}.{column}"


def is_own_key(key: str) -> bool:
    return key in _OWN_KEYS or key.startswith(_OWN_PREFIXES)


def annotation_key(name: str) -> str:
    """An annotation's plain column. lerobot gives a policy every column whose name begins like one of its inputs."""
    return ANNOTATION_PREFIX + name if name.startswith(("observation", "action", ANNOTATION_PREFIX)) else name


def style_of(annotation: "Annotation") -> Style | None:
    """The style of an annotation that v3.0 holds in its language columns."""
    return Style.of_annotation(annotation.name) if annotation.kind == "text" else None


def tools_by_name(tools: object) -> dict[str, object]:
    """The functions in the list `tools` of INFO, which the rows' tool calls refer to."""
    functions = (
        ((tool, tool.get("function")) for tool in tools if isinstance(tool, dict)) if isinstance(tools, list) else ()
    )
    return {str(function.get("name")): tool for tool, function in functions if isinstance(function, dict)}


def camera_key(camera: "CameraSpec") -> str:
    return CAMERA_PREFIX + flat_name(camera)


def mask_key(column: str) -> str:
    """The key of the mask of "state", "action", an observation or a camera. A policy takes it for no input."""
    return f"{PRESENT}.{column}"


def video_prefix(key: str) -> str:
    return f"videos/{key}/"


def stamp_key(signal: str) -> str:
    """Stamps stay out of `observation` and `action`, where a policy would take them for inputs."""
    return f"source.{signal}_ns"
