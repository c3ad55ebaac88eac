"""Whether some tables are an episode, and what the metadata files above them say of it."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from bagmill.captures.arrays.excerpt import TABLE_SUFFIXES, Excerpt
from bagmill.captures.arrays.facts import labels_in, metadata_text, parsed, rate_in
from bagmill.captures.arrays.grouping import EPISODE, Group
from bagmill.captures.arrays.table_files import column_names
from bagmill.captures.arrays.tables import TIME
from bagmill.captures.names import stem
from bagmill.errors import CaptureError
from bagmill.yaml_files import Document, YamlError

_OF_A_ROBOT = re.compile(r"state|action|qpos|joint|obs|pos|^[qjxsa]_?\d", re.IGNORECASE)
_OF_A_SHEET = {"capture_id", "capture_name", "file", "filename"}


def list_episodes(source: Path, group: Group) -> Iterator[Excerpt]:
    tables = [name for name in group.files if name.lower().endswith(TABLE_SUFFIXES)]
    own = [name for name in tables if _holds_samples(source / group.folder / name)]
    if not own:
        return
    files = [name for name in group.files if name in own or name not in tables]
    is_folder, facts = group.name == group.folder.rstrip("/"), dict[str, Any]()
    title = stem(group.name.rpartition("/")[2])
    for name in group.described_by:
        facts |= _facts(*_read(source / name, (source / name).stat().st_ctime_ns), title)
    labels, fps = labels_in(facts), rate_in(facts)
    is_alone = not is_folder and len(files) == 1 and not labels and not fps
    yield Excerpt(
        "tables", "" if is_alone else title or ".", files, {"prefix": "" if is_folder else title}, labels, fps
    )


def _holds_samples(path: Path) -> bool:
    try:
        names = column_names(path)
    except CaptureError:
        return True  # it may be on its way; if not, reading it says what is wrong
    if _OF_A_SHEET & set(names) or re.search("label|calib|stats|summary", path.name.lower()):
        return False
    is_named = not names or any(TIME.fullmatch(name) or _OF_A_ROBOT.search(name) for name in names)
    return is_named or bool(EPISODE.fullmatch(stem(path.name)))


@lru_cache(maxsize=8)
def _read(path: Path, _changed_ns: int) -> tuple[dict[str, Any], dict[str, Any]]:
    """A set's file may list `episodes` by `id`, each with a `task_index` into `tasks`."""
    try:
        text = metadata_text(path)
        metadata = parsed(json.loads(text) if path.suffix == ".json" else Document(text.encode(), path.name).data)
    except (YamlError, ValueError) as error:
        raise CaptureError(f"its {path.name} cannot be read ({error}). Mend it, or copy it again.") from error
    episodes = map(parsed, listed if isinstance(listed := metadata.get("episodes"), list) else ())
    return metadata, {str(each.get("id", each.get("episode_index"))): each for each in episodes}


def _facts(metadata: dict[str, Any], episodes: dict[str, Any], title: str) -> dict[str, Any]:
    tasks = listed if isinstance(listed := metadata.get("tasks"), list) else []
    ids = [title, *(each.lstrip("0") or "0" for each in re.findall(r"\d+$", title))]
    own: dict[str, Any] = next((episodes[each] for each in ids if each in episodes), {})
    facts = metadata | own
    if isinstance(index := own.get("task_index"), int) and 0 <= index < len(tasks):
        said = parsed(tasks[index]).get("prompt") if isinstance(tasks[index], dict) else tasks[index]
        facts = {"task": said, "instruction": said} | facts
    return {name: each for name, each in facts.items() if name not in ("id", "episode_index", "task_index", "version")}
