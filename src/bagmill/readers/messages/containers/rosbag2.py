"""What rosbag2 writes about a recording: its parts, and the user's `custom_data`."""

from dataclasses import dataclass, field
from pathlib import PureWindowsPath

from bagmill.readers.files import AnyFile
from bagmill.yaml_files import MAX_BYTES, Document, YamlError

METADATA_FILE = "metadata.yaml"
METADATA_RECORD = "rosbag2"
METADATA_KEY = "serialized_metadata"
_ROOT_KEY = "rosbag2_bagfile_information"


@dataclass(frozen=True)
class Metadata:
    parts: list[str] = field(default_factory=list)
    custom_data: dict[str, str] = field(default_factory=dict)
    messages: int = 0


def is_metadata(path: AnyFile) -> bool:
    """Whether rosbag2 wrote this metadata.yaml; people give the name to their own notes too."""
    with path.open("rb") as file:
        return _ROOT_KEY.encode() in file.read(4096)


def read_metadata(path: AnyFile) -> Metadata:
    with path.open("rb") as file:
        return _parse(file.read(MAX_BYTES + 1))


def from_record(record: dict[str, str]) -> Metadata:
    """The copy of the metadata that newer recorders keep in each part."""
    return _parse(record.get(METADATA_KEY, "").encode())


def _parse(content: bytes) -> Metadata:
    try:
        data = Document(content, METADATA_FILE).data
        data = data.get(_ROOT_KEY, data)
        # Old recorders put the folder's name before each part's.
        parts = [PureWindowsPath(name).name for name in data.get("relative_file_paths") or []]
        custom_data = {str(key): str(value) for key, value in (data.get("custom_data") or {}).items()}
        return Metadata(parts, custom_data, count if isinstance(count := data.get("message_count"), int) else 0)
    except (YamlError, AttributeError, TypeError):
        # The parts hold every message, so they are read without it.
        return Metadata()
