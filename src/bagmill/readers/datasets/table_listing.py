"""Whether some tables are an episode, and what the metadata files above them say of it."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from bagmill.errors import CaptureError
from bagmill.project.named_files import is_blank
from bagmill.readers.datasets.attributes import labels_in, metadata_text, parsed, rate_in
from bagmill.readers.datasets.episode_ref import TABLE_SUFFIXES, EpisodeRef
from bagmill.readers.datasets.grouping import EPISODE, Group
from bagmill.readers.datasets.row_times import TIME
from bagmill.readers.datasets.sheets import BESIDE_BAGS, OF_A_ROBOT, why_no_samples
from bagmill.readers.datasets.table_files import column_names
from bagmill.readers.datasets.wanted import Wanted
from bagmill.readers.files import AnyFile, AnyFolder, FileState, file_state
from bagmill.readers.names import stem
from bagmill.yaml_files import Document, YamlError

_OF_A_SHEET = {"capture_id", "capture_name", "file", "filename"}
_NAME_OF_AN_ASIDE = re.compile(r"(?<![a-z])(label|calib|stats|summary)")
_ASIDE = "it lies beside an episode's tables, and the profile reads nothing of it"


def sort_tables(folder: AnyFolder, group: Group, wanted: Wanted, *, is_known: bool) -> tuple[list[str], dict[str, str]]:
    """The tables that are the episode, and why the others are not.

    An episode that `is_known` stays one under any profile.
    """
    tables = [name for name in group.files if name.lower().endswith(TABLE_SUFFIXES)]
    columns, reasons = dict[str, list[str]](), {}
    for name in tables:
        # A table that cannot be read may be on its way; if not, converting it says what is wrong.
        with suppress(CaptureError):
            columns[name] = column_names(folder / name)
            if reason := why_no_samples(folder / name, columns[name], wanted):
                reasons[name] = reason
    if wanted.has_bags and not wanted.topics:  # so that `init` drafts no robot for a broken log
        reasons |= {name: BESIDE_BAGS for name in tables if not columns.get(name)}
    samples = [name for name in tables if name not in reasons]
    if not samples and not is_known:
        return [], reasons
    chosen = [name for name in tables if wanted.reads_table(stem(name)) or _comes_along(name, columns.get(name, []))]
    if samples and set(samples).isdisjoint(chosen):
        chosen = samples
    chosen = chosen or tables
    return chosen, {name: reasons.get(name, _ASIDE) for name in tables if name not in chosen}


def _comes_along(name: str, columns: list[str]) -> bool:
    """Whether a table that the profile does not read is archived with an episode's others.

    An episode is known by all its tables, and they decide its topics' names, so archived ones depend on this rule.
    """
    name = name.rpartition("/")[2]
    if columns and (_OF_A_SHEET & set(columns) or _NAME_OF_AN_ASIDE.search(name.lower())):
        return False
    is_robots = not columns or any(TIME.fullmatch(column) or OF_A_ROBOT.search(column) for column in columns)
    return is_robots or bool(EPISODE.fullmatch(stem(name)))


def lacking_episodes(path: AnyFile, names: list[str]) -> list[str]:
    """The IDs that a metadata file lists, and that none of these episodes has."""
    present = {episode_id for name in names for episode_id in _ids(stem(name.rpartition("/")[2]))}
    return [
        listed_id for listed_id in _read(path, file_state(path))[1] if listed_id not in present and listed_id != "None"
    ]


def list_episodes(source: AnyFolder, group: Group, chosen: list[str]) -> Iterator[EpisodeRef]:
    tables = [name for name in group.files if name.lower().endswith(TABLE_SUFFIXES)]
    if not chosen:
        return
    files = [name for name in group.files if name in chosen or name not in tables]
    is_folder, attributes = group.name == group.folder.rstrip("/"), dict[str, Any]()
    title = stem(group.name.rpartition("/")[2])
    for name in group.described_by:
        attributes |= _facts(*_read(source / name, file_state(source / name)), title)
    labels, fps = labels_in(attributes), rate_in(attributes)
    is_alone = not is_folder and len(files) == 1 and not labels and not fps
    yield EpisodeRef(
        "tables", "" if is_alone else title or ".", files, {"prefix": "" if is_folder else title}, labels, fps
    )


@lru_cache(maxsize=8)
def _read(path: AnyFile, _state: FileState) -> tuple[dict[str, Any], dict[str, Any]]:
    """A metadata file's content, and its episodes by ID.

    It may list `episodes` by `id`, each with a `task_index` into `tasks`.
    """
    try:
        text = metadata_text(path)
        document = None if is_blank(content := text.encode()) else _parse(content, path)
    except (YamlError, ValueError) as error:
        # The parser's own words may quote a password.
        where = "".join(re.findall(r"line \d+", str(error))[:1]) or "it is not UTF-8, or too large"
        raise CaptureError(f"its {path.name} cannot be read ({where}). Mend it, or copy it again.") from error
    if document is None:
        raise CaptureError(f"its {path.name} is empty, but labels are expected. Restore it, or write {{}} in it.")
    metadata = parsed(document)
    episodes = map(parsed, listed if isinstance(listed := metadata.get("episodes"), list) else ())
    return metadata, {str(episode.get("id", episode.get("episode_index"))): episode for episode in episodes}


def _parse(content: bytes, path: AnyFile) -> Any:
    return json.loads(content) if path.suffix == ".json" else Document(content, path.name).data


def _ids(title: str) -> list[str]:
    return [title, *(digits.lstrip("0") or "0" for digits in re.findall(r"\d+$", title))]


def _facts(metadata: dict[str, Any], episodes: dict[str, Any], title: str) -> dict[str, Any]:
    tasks = listed if isinstance(listed := metadata.get("tasks"), list) else []
    episode: dict[str, Any] = next((episodes[episode_id] for episode_id in _ids(title) if episode_id in episodes), {})
    attributes = metadata | episode
    if isinstance(index := episode.get("task_index"), int) and 0 <= index < len(tasks):
        said = parsed(tasks[index]).get("prompt") if isinstance(tasks[index], dict) else tasks[index]
        attributes = {"task": said, "instruction": said} | attributes
    return {
        name: value
        for name, value in attributes.items()
        if name not in ("id", "episode_index", "task_index", "version")
    }
