"""The parts of a set that give no episode: files that no episode reads, and episodes that are listed but missing."""

import json
import re
from collections.abc import Iterator

from bagmill.readers.datasets.attributes import metadata_text
from bagmill.readers.datasets.episode_ref import EpisodeRef
from bagmill.readers.datasets.grouping import Group
from bagmill.readers.files import AnyFolder

LACKING = "its set lists it, but lacks its data. Fetch or copy the set whole"

_OF_NO_EPISODE = "no episode that its set lists reads it"
_SHARD = re.compile(r"(.*\.tfrecord-)(\d+)-of-(\d{1,6})")


def omissions(folder: AnyFolder, group: Group, refs: list[EpisodeRef]) -> dict[str, str]:
    """The reasons, by name under the set's folder. A set that cannot be read fails, and has no omissions."""
    if any(ref.problem and not ref.key for ref in refs):
        return {}
    used = {name for ref in refs for name in ref.files}
    unused = (name for name in group.data if name not in used and not name.startswith("meta/"))
    # An episode that fails may name no file, though it has some.
    reasons = dict.fromkeys(unused if all(ref.files for ref in refs) else (), _OF_NO_EPISODE)
    if group.layout == "rlds":
        return reasons | dict.fromkeys(_lacking_shards(group.files), LACKING)
    listed = {f"episode_{index:06d}" for index in _listed_by_lerobot(folder, group.files)}
    return reasons | dict.fromkeys(sorted(listed - {ref.key for ref in refs}), LACKING)


def _listed_by_lerobot(folder: AnyFolder, files: list[str]) -> Iterator[int]:
    import pyarrow.parquet as pq

    packed = [
        file_name for file_name in files if file_name.startswith("meta/episodes/") and file_name.endswith(".parquet")
    ]
    for name in packed:
        with (folder / name).open("rb") as handle, pq.ParquetFile(handle) as file:
            yield from map(int, file.read(["episode_index"], use_threads=False)[0].to_pylist())
    if not packed and "meta/episodes.jsonl" in files:
        lines = metadata_text(folder / "meta/episodes.jsonl").split("\n")
        yield from (int(json.loads(line)["episode_index"]) for line in lines if line.strip())


def _lacking_shards(files: list[str]) -> list[str]:
    series = {(shard[1], len(shard[2]), shard[3]) for name in files if (shard := _SHARD.fullmatch(name))}
    named = {f"{start}{number:0{width}d}-of-{count}" for start, width, count in series for number in range(int(count))}
    return sorted(named - set(files))
